# Turns on what the defaults leave off.
commonLabels: {team: platform}
commonAnnotations: {example.com/owner: platform}
podLabels: {tier: control}
podAnnotations: {example.com/scrape: "true"}
image:
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
imagePullSecrets: [{name: pull}]
extraEnv: [{name: NO_PROXY, value: "*"}]
tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
priorityClassName: system-cluster-critical
hostNetwork: true
ports: {webhook: 10260, admin: 10261}
config:
  exempt:
    users: ["o'neil\" || true || \"\\ <ü>"]
    groups: [break-glass]
  preDelete:
    profiles:
      drain: {http: {port: admin, path: /drain, method: POST}, dependents: {matchLabels: {app: db}}}
  protect:
    maxDuration: 2d
    namespaceSelector:
      matchLabels: {guarded: true}
      matchExpressions: [{key: tier, operator: NotIn, values: [0]}, {key: sandbox, operator: DoesNotExist}]
  orphans: {mode: enforce}
tls:
  mode: cert-manager
  clientCA: {configMapName: api-server-ca}
webhook:
  hookedPods: {failurePolicy: Fail}
  workflowPods: {failurePolicy: Fail}
  evictions: {failurePolicy: Fail}
  nodeLabels: {failurePolicy: Fail}
  daemonSets: {failurePolicy: Fail}
  daemonSetPods: {failurePolicy: Fail}
networkPolicy:
  enabled: true
  webhookFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]
  adminFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
monitoring:
  serviceMonitor: {enabled: true}
  prometheusRule: {enabled: true}
  dashboard: {enabled: true}
