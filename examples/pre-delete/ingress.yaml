# An ingress that rolls with no request lost.
#
# With `externalTrafficPolicy: Local`, a node's traffic goes only to its own pods, so each node needs a Ready
# pod at all times. `maxSurge` starts the new pod first. The hook then takes the old one out of the Service,
# and lets it finish its connections before it gets SIGTERM.
#
# A pod that is deleted or evicted has no replacement yet. Holdfast leaves it in service, and its `preStop`
# sleep keeps it serving until the load balancer has moved away from the node.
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
    # Make the delay longer than your longest request.
    holdfast.dev/pre-delete-overrides: |
      markPodNotReady: true
      delay: 20s
spec:
  selector:
    matchLabels:
      app: ingress
  # Two pods share a node for a while, so they cannot use a hostPort.
  updateStrategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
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
          lifecycle:
            preStop:
              # Make it longer than the health check's interval times its unhealthy threshold.
              sleep:
                seconds: 15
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
