# A worker that finishes its job before it is stopped, on a rollout, a scale-down, an eviction or a delete.
# A scale-down takes the workers that have no job.
# Holdfast's preDelete.kinds has to have Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: queue-worker
  labels:
    holdfast.dev/pre-delete: default
  annotations:
    holdfast.dev/pre-delete-overrides: |
      markPodNotReady: false
      delay: 0s
      timeout: 30m
      http: {port: admin, path: /cgi-bin/drain, method: POST, cancel: {path: /cgi-bin/resume, method: POST}}
      idle: {http: {port: admin, path: /cgi-bin/idle}}
spec:
  replicas: 3
  selector:
    matchLabels: {app: queue-worker}
  template:
    metadata:
      labels: {app: queue-worker}
    spec:
      containers:
        - name: worker
          image: busybox:1.37
          ports:
            - {name: admin, containerPort: 8080}
          command:
            - sh
            - -c
            - |
              mkdir -p /tmp/www/cgi-bin && cd /tmp/www/cgi-bin
              # Takes no new job, and answers 200 once the present one is done.
              cat > drain <<'END'
              #!/bin/sh
              touch /tmp/draining
              if [ -e /tmp/busy ]; then printf 'HTTP/1.0 503 Busy\r\n\r\n'; else printf 'HTTP/1.0 200 OK\r\n\r\n'; fi
              END
              # The pod stays after all.
              cat > resume <<'END'
              #!/bin/sh
              rm -f /tmp/draining
              printf 'HTTP/1.0 200 OK\r\n\r\n'
              END
              # Only tells, and changes nothing.
              grep -v draining drain > idle
              chmod +x drain resume idle
              httpd -p 8080 -h /tmp/www
              trap exit TERM
              while sleep 1; do
                [ -e /tmp/draining ] && continue
                touch /tmp/busy
                echo 'working on a job' && sleep 5
                rm /tmp/busy
              done
