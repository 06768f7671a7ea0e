# A member hands its data over when the ring shrinks, and not when it only restarts.
#
# A scale-down can be taken back at any time, and the member then serves again. So it only copies its data to its peers,
# and keeps all of its own. `cancel` stops the copying and rejoins the ring. The kubelet cannot tell a scale-down from a
# restart, so a hook with `reasons` is not the pod's preStop.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ring
  labels:
    holdfast.dev/pre-delete: default
  annotations:
    # It stays in its Services, since its peers have to reach it while it hands over.
    holdfast.dev/pre-delete-overrides: |
      reasons: [scaleDown]
      markPodNotReady: false
      delay: 0s
      timeout: 30m
      http:
        port: admin
        path: /cgi-bin/decommission
        method: POST
        cancel: {path: /cgi-bin/rejoin, method: POST}
spec:
  replicas: 3
  serviceName: ring
  selector:
    matchLabels: {app: ring}
  template:
    metadata:
      labels: {app: ring}
    spec:
      containers:
        - name: member
          image: busybox:1.37
          ports:
            - {name: admin, containerPort: 8080}
          command:
            - sh
            - -c
            - |
              mkdir -p /tmp/www/cgi-bin /tmp/shards /tmp/peers && cd /tmp/www/cgi-bin
              for shard in 1 2 3 4 5 6 7 8; do echo data > /tmp/shards/$shard; done
              # Returns when the peers have every shard, or the deadline has passed.
              cat > decommission <<'END'
              #!/bin/sh
              touch /tmp/leaving
              is_late() { expr "$(date -u +%FT%TZ)" '>=' "$HTTP_HOLDFAST_DEADLINE" > /dev/null; }
              while [ -e /tmp/leaving ] && [ ! -e /tmp/left ] && ! is_late; do sleep 1; done
              if [ -e /tmp/left ]; then printf 'HTTP/1.0 200 OK\r\n\r\n'; else printf 'HTTP/1.0 503 Busy\r\n\r\n'; fi
              END
              # The member stays after all. Returns when it is a whole member again.
              cat > rejoin <<'END'
              #!/bin/sh
              rm -f /tmp/leaving
              while [ -n "$(ls /tmp/peers)" ] || [ -e /tmp/left ]; do sleep 1; done
              printf 'HTTP/1.0 200 OK\r\n\r\n'
              END
              chmod +x decommission rejoin
              httpd -p 8080 -h /tmp/www
              trap 'echo SIGTERM; exit' TERM
              while sleep 1; do
                copied=$(ls /tmp/peers | wc -l)
                if [ ! -e /tmp/leaving ] && [ "$copied" -gt 0 ]; then
                  rm -f /tmp/left /tmp/peers/*
                  echo "rejoined with $(ls /tmp/shards | wc -l) of 8 shards"
                elif [ -e /tmp/leaving ] && [ "$copied" -lt 8 ]; then
                  cp /tmp/shards/$((copied + 1)) /tmp/peers
                  echo "copied shard $((copied + 1))"
                elif [ -e /tmp/leaving ] && [ ! -e /tmp/left ]; then
                  echo 'left the ring' && touch /tmp/left
                fi
              done
