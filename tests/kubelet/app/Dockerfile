# A workload for the tests. With no arguments it idles, so it also serves as every pod's sandbox.
FROM scratch
COPY . /
ENTRYPOINT ["/busybox", "sh", "/main"]
