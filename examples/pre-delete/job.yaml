# A Job whose pod writes a checkpoint before a drain stops it, so that the next pod can go on from there.
#
# The label and the overrides go on the pod template. Holdfast calls /checkpoint on an eviction or a delete. When the Job
# itself is suspended, is deleted or passes its deadline, the kubelet makes the same call as the pod's preStop.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
spec:
  # An eviction is no failure of the work.
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    metadata:
      labels:
        app: render
        holdfast.dev/pre-delete: default
      annotations:
        holdfast.dev/pre-delete-overrides: |
          markPodNotReady: false
          delay: 0s
          timeout: 10m
          http: {port: admin, path: /cgi-bin/checkpoint, cancel: {path: /cgi-bin/resume, method: POST}}
    spec:
      restartPolicy: Never
      containers:
        - name: render
          image: busybox:1.37
          ports:
            - {name: admin, containerPort: 8080}
          command:
            - sh
            - -c
            - |
              mkdir -p /tmp/www/cgi-bin && cd /tmp/www/cgi-bin
              cat > checkpoint <<'END'
              #!/bin/sh
              touch /tmp/paused
              # Only Holdfast's call has a deadline. It holds for the kubelet's call too, which comes after it.
              [ -n "$HTTP_HOLDFAST_DEADLINE" ] && echo "$HTTP_HOLDFAST_DEADLINE" > /tmp/deadline
              is_late() { [ -e /tmp/deadline ] && expr "$(date -u +%FT%TZ)" '>=' "$(cat /tmp/deadline)" > /dev/null; }
              while [ -e /tmp/busy ] && ! is_late; do sleep 1; done
              if [ -e /tmp/busy ]; then printf 'HTTP/1.0 503 Busy\r\n\r\n'; else printf 'HTTP/1.0 200 OK\r\n\r\n'; fi
              END
              # The pod stays after all.
              cat > resume <<'END'
              #!/bin/sh
              rm -f /tmp/paused /tmp/deadline
              printf 'HTTP/1.0 200 OK\r\n\r\n'
              END
              chmod +x checkpoint resume
              httpd -p 8080 -h /tmp/www
              # With exit code 0 the Job would count as complete.
              trap 'echo SIGTERM; exit 143' TERM
              # A real Job keeps its checkpoint in a volume or an object store.
              frame=$(cat /tmp/checkpoint 2> /dev/null || echo 0)
              while [ "$frame" -lt 100 ]; do
                # It is busy before it looks, so that a call never misses a frame that is just starting.
                touch /tmp/busy
                if [ ! -e /tmp/paused ]; then
                  echo 'frame began'
                  sleep 5 & wait $!
                  frame=$((frame + 1))
                  echo "$frame" > /tmp/checkpoint
                  echo 'frame done'
                fi
                rm /tmp/busy
                sleep 1
              done
