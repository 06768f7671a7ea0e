# A pod as an operator makes it: a broker that hands its sessions over before it is stopped.
#
# Most operators pass labels and annotations on from their custom resource, in a field such as podTemplate or podMetadata.
# Put these two there. The operator then needs no change: its one DELETE gets 429, and Holdfast deletes the pod after the hook.
#
# Applied as it is, the pod has no owner, so only its caller removes it:
#
#   kubectl apply -f operator-pod.yaml
#   kubectl logs broker-0 --follow &
#   holdfast delete pod/broker-0
apiVersion: v1
kind: Pod
metadata:
  name: broker-0
  labels:
    app: broker
    holdfast.dev/pre-delete: default
  annotations:
    # A command would have to come from a profile.
    holdfast.dev/pre-delete-overrides: |
      delay: 2s
      http: {port: admin, path: /cgi-bin/hand-over, cancel: {path: /cgi-bin/resume, method: POST}}
spec:
  containers:
    - name: broker
      image: busybox:1.37
      ports:
        - {name: admin, containerPort: 8080}
      command:
        - sh
        - -c
        - |
          mkdir -p /tmp/www/cgi-bin && cd /tmp/www/cgi-bin
          cat > hand-over <<'END'
          #!/bin/sh
          touch /tmp/leaving
          # Only Holdfast's call has a deadline. It holds for the kubelet's call too, which comes after it.
          [ -n "$HTTP_HOLDFAST_DEADLINE" ] && echo "$HTTP_HOLDFAST_DEADLINE" > /tmp/deadline
          is_late() { [ -e /tmp/deadline ] && expr "$(date -u +%FT%TZ)" '>=' "$(cat /tmp/deadline)" > /dev/null; }
          while [ -e /tmp/sessions ] && ! is_late; do sleep 1; done
          if [ -e /tmp/sessions ]; then printf 'HTTP/1.0 503 Busy\r\n\r\n'; else printf 'HTTP/1.0 200 OK\r\n\r\n'; fi
          END
          # The pod stays after all.
          cat > resume <<'END'
          #!/bin/sh
          rm -f /tmp/leaving /tmp/deadline
          printf 'HTTP/1.0 200 OK\r\n\r\n'
          END
          chmod +x hand-over resume
          touch /tmp/sessions
          httpd -p 8080 -h /tmp/www
          trap 'if [ -e /tmp/sessions ]; then echo "SIGTERM, with sessions lost"; else echo SIGTERM; fi; exit' TERM
          echo serving
          while sleep 1; do
            if [ ! -e /tmp/leaving ]; then
              touch /tmp/sessions
            elif [ -e /tmp/sessions ]; then
              sleep 3 & wait $!
              rm /tmp/sessions
              echo 'sessions handed over'
            fi
          done
