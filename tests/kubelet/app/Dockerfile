# A workload for the tests. With no arguments it idles, so it also serves as every pod's sandbox.
FROM scratch
COPY . /
# For the scripts of the examples.
COPY busybox /bin/sh
WORKDIR /tmp
WORKDIR /
ENTRYPOINT ["/busybox", "sh", "/main"]
