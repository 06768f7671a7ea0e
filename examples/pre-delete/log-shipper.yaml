# A log shipper that empties its buffer before it gets SIGTERM.
#
# Holdfast calls /flush, and so does the kubelet, as the pod's preStop. The call returns only when the buffer is empty
# or its deadline has passed. The shell script stands in for a shipper: it buffers a line each second, and ships the
# lines when it is asked to flush.
#
#   kubectl apply -f log-shipper.yaml
#   kubectl logs -l app=log-shipper --follow &
#   kubectl rollout restart daemonset/log-shipper
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-shipper
  labels:
    holdfast.dev/pre-delete: default
  annotations:
    # No Service sends it traffic, so it needs neither the default profile's gate nor its delay. In a node's drain it
    # flushes once the other pods have written their last lines.
    holdfast.dev/pre-delete-overrides: |
      markPodNotReady: false
      delay: 0s
      http: {port: admin, path: /cgi-bin/flush, cancel: {path: /cgi-bin/resume, method: POST}}
      timeout: 2m
      onDrain: last
spec:
  selector:
    matchLabels:
      app: log-shipper
  template:
    metadata:
      labels:
        app: log-shipper
    spec:
      containers:
        - name: shipper
          image: busybox:1.37
          ports:
            - name: admin
              containerPort: 2020
          readinessProbe:
            tcpSocket:
              port: admin
          command: [sh, -c]
          args:
            - |
              mkdir -p /tmp/www/cgi-bin && cd /tmp/www
              cat > cgi-bin/flush <<'END'
              #!/bin/sh
              touch /tmp/flushing
              # Only Holdfast's call has a deadline. It holds for the kubelet's call too, which comes after it.
              [ -n "$HTTP_HOLDFAST_DEADLINE" ] && echo "$HTTP_HOLDFAST_DEADLINE" > /tmp/deadline
              is_late() { [ -e /tmp/deadline ] && expr "$(date -u +%FT%TZ)" '>=' "$(cat /tmp/deadline)" > /dev/null; }
              while [ -s /tmp/buffer ] && ! is_late; do sleep 1; done
              [ -s /tmp/buffer ] && status='503 Flushing' || status='200 OK'
              printf 'HTTP/1.0 %s\r\n\r\n' "$status"
              END
              # The pod stays after all, as when its node is uncordoned.
              cat > cgi-bin/resume <<'END'
              #!/bin/sh
              rm -f /tmp/flushing /tmp/deadline
              printf 'HTTP/1.0 200 OK\r\n\r\n'
              END
              chmod +x cgi-bin/flush cgi-bin/resume
              httpd -p 2020
              trap 'echo "SIGTERM, with $(wc -l < /tmp/buffer) lines lost"; exit' TERM
              while sleep 1; do
                if [ ! -e /tmp/flushing ]; then
                  date >> /tmp/buffer
                elif [ -s /tmp/buffer ]; then
                  echo "shipped $(wc -l < /tmp/buffer) lines"
                  : > /tmp/buffer
                fi
              done
