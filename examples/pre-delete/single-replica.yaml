# One replica that a drain moves with no downtime: its replacement is available before it leaves its Service.
# Holdfast's preDelete.kinds has to have Deployment.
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
---
# It keeps the pod if Holdfast is down. Leave it out under Karpenter, which never picks a node with such a budget.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: single
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: single}
