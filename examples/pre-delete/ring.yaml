# A member hands its data over when the ring shrinks, and not when it only restarts.
# Holdfast's preDelete.kinds has to have StatefulSet.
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
      timeout: 1h
      http: {port: admin, path: /cgi-bin/decommission, method: POST}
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
              mkdir -p /tmp/www/cgi-bin && cd /tmp/www/cgi-bin
              cat > decommission <<'END'
              #!/bin/sh
              echo "handing the data over, for a $HTTP_HOLDFAST_REASON" > /proc/1/fd/1
              sleep 5
              printf 'HTTP/1.0 200 OK\r\n\r\n'
              END
              chmod +x decommission
              httpd -p 8080 -h /tmp/www
              trap exit TERM
              while sleep 1; do :; done
