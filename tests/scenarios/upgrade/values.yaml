fullnameOverride: ""
commonLabels: {}
commonAnnotations: {}
image:
  repository: holdfast
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
replicaCount: 2
config:
  exclude:
    namespaces: [kube-system, kube-public, kube-node-lease]
  exempt:
    users: []
    groups: []
  prepull:
    mode: enforce
    notReady: warn
  preDelete:
    mode: enforce
    scope: labelled
    maxTimeout: 1h
    profiles:
      default:
        markPodNotReady: true
        delay: 10s
        timeout: 5m
  protect:
    mode: enforce
    namespaceSelector: {}
    maxDuration: null
    controllers:
      - system:serviceaccount:kube-system:daemon-set-controller
      - system:serviceaccount:kube-system:job-controller
      - system:serviceaccount:kube-system:replicaset-controller
      - system:serviceaccount:kube-system:replication-controller
      - system:serviceaccount:kube-system:statefulset-controller
      - system:kube-controller-manager
      - system:serviceaccount:kruise-system:kruise-manager
  workflows:
    mode: enforce
    maxHold: 15m
    controllers:
      - system:serviceaccount:argo:argo
      - system:serviceaccount:argo:argo-workflows-workflow-controller
      - system:serviceaccount:argo:argo-argo-workflows-workflow-controller
  nodeLabels:
    mode: enforce
    scope: protected
  orphans:
    mode: warn
    minAge: 5m
tls:
  mode: self
  caValidity: 8760h
  certValidity: 720h
  certManager:
    issuerRef: {}
  secret:
    name: ""
    caKey: ca.crt
  clientCA:
    configMapName: ""
    secretName: ""
    key: ca.crt
webhook:
  url: ""
  annotations: {}
  prepull:
    failurePolicy: Fail
    timeoutSeconds: 10
  protectedPods:
    failurePolicy: Fail
    timeoutSeconds: 10
  hookedPods:
    failurePolicy: Ignore
    timeoutSeconds: 3
  workflowPods:
    failurePolicy: Ignore
    timeoutSeconds: 3
  evictions:
    failurePolicy: Ignore
    timeoutSeconds: 3
  nodeLabels:
    failurePolicy: Ignore
    timeoutSeconds: 3
  daemonSets:
    failurePolicy: Ignore
    timeoutSeconds: 3
  daemonSetPods:
    failurePolicy: Ignore
    timeoutSeconds: 3
log:
  level: info
  format: json
shutdownDelay: 5s
hostNetwork: false
ports:
  webhook: 8443
  admin: 8080
service:
  annotations: {}
  ipFamilyPolicy: PreferDualStack
  ipFamilies: []
networkPolicy:
  enabled: false
  webhookFrom: []
  adminFrom: []
serviceAccount:
  annotations: {}
podLabels: {}
podAnnotations: {}
extraEnv: []
resources:
  requests: {cpu: 20m, memory: 48Mi}
  limits: {memory: 192Mi}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: node-role.kubernetes.io/edge, operator: DoesNotExist}
tolerations: []
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
cleanup:
  enabled: true
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    runbookUrl: docs/runbook.md
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
