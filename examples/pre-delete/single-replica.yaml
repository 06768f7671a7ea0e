# One replica that a drain moves with no downtime: its replacement is available before it leaves its Service.
# It has no PodDisruptionBudget, since no autoscaler picks the node of a pod whose budget allows no disruption.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: single
  labels:
    holdfast.dev/pre-delete: default
  annotations:
    holdfast.dev/pre-delete-overrides: |
      replaceFirst: true
      delay: 5s
spec:
  replicas: 1
  selector:
    matchLabels: {app: single}
  template:
    metadata:
      labels: {app: single}
    spec:
      containers:
        - name: web
          image: busybox:1.37
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
          command:
            - sh
            - -c
            - |
              mkdir -p /tmp/www && hostname > /tmp/www/index.html
              httpd -p 8080 -h /tmp/www
              trap exit TERM
              while sleep 1; do :; done
---
apiVersion: v1
kind: Service
metadata:
  name: single
spec:
  selector: {app: single}
  ports:
    - {port: 80, targetPort: http}
