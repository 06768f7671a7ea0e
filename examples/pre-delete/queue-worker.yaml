# A worker that finishes its job before it is stopped. A scale-down takes the workers that have no job.
#
# Holdfast calls /drain on a rollout, a scale-down, an eviction or a delete. The kubelet calls it too, as the pod's
# preStop, which covers preemption, a failed liveness probe and the deletion of the Deployment. The kubelet calls only
# once and ignores the answer, so /drain returns only when the job is done or its deadline has passed.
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
      http: {port: admin, path: /cgi-bin/drain, cancel: {path: /cgi-bin/resume, method: POST}}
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
              cat > drain <<'END'
              #!/bin/sh
              touch /tmp/draining
              # Only Holdfast's call has a deadline. It holds for the kubelet's call too, which comes after it.
              [ -n "$HTTP_HOLDFAST_DEADLINE" ] && echo "$HTTP_HOLDFAST_DEADLINE" > /tmp/deadline
              is_late() { [ -e /tmp/deadline ] && expr "$(date -u +%FT%TZ)" '>=' "$(cat /tmp/deadline)" > /dev/null; }
              while [ -e /tmp/busy ] && ! is_late; do sleep 1; done
              if [ -e /tmp/busy ]; then printf 'HTTP/1.0 503 Busy\r\n\r\n'; else printf 'HTTP/1.0 200 OK\r\n\r\n'; fi
              END
              # The pod stays after all.
              cat > resume <<'END'
              #!/bin/sh
              rm -f /tmp/draining /tmp/deadline
              printf 'HTTP/1.0 200 OK\r\n\r\n'
              END
              # Only tells, and changes nothing.
              cat > idle <<'END'
              #!/bin/sh
              if [ -e /tmp/busy ]; then printf 'HTTP/1.0 503 Busy\r\n\r\n'; else printf 'HTTP/1.0 200 OK\r\n\r\n'; fi
              END
              chmod +x drain resume idle
              httpd -p 8080 -h /tmp/www
              trap 'echo SIGTERM; exit' TERM
              while sleep 1; do
                # It is busy before it looks, so that a drain never misses a job that is just starting.
                touch /tmp/busy
                if [ ! -e /tmp/draining ]; then
                  echo 'job began'
                  sleep 5 & wait $!
                  echo 'job done'
                fi
                rm /tmp/busy
              done
