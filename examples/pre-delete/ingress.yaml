# An ingress that leaves its load balancer before it gets SIGTERM.
#
# With `externalTrafficPolicy: Local`, a node fails the load balancer's health check once it has no Ready
# pod. The hook makes the pod unready, and keeps it serving until the load balancer has noticed.
#
#   kubectl apply -f ingress.yaml
#   kubectl rollout restart daemonset/ingress
#   kubectl get pods -l app=ingress -L holdfast.dev/state --watch
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ingress
  labels:
    holdfast.dev/pre-delete: default
  annotations:
    # Make the delay longer than the health check's interval times its unhealthy threshold.
    holdfast.dev/pre-delete-overrides: |
      markPodNotReady: true
      delay: 20s
spec:
  selector:
    matchLabels:
      app: ingress
  template:
    metadata:
      labels:
        app: ingress
    spec:
      containers:
        - name: proxy
          image: nginx:1.27
          ports:
            - name: http
              containerPort: 80
          readinessProbe:
            httpGet:
              port: http
---
apiVersion: v1
kind: Service
metadata:
  name: ingress
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector:
    app: ingress
  ports:
    - name: http
      port: 80
      targetPort: http
