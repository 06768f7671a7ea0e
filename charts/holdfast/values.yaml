# values.schema.json and docs/values.md are generated from this file: a value's comment is its description, and
# an `@schema` line adds to the type of its default. To refresh them:
#
#   UPDATE_GENERATED=1 cargo test -p holdfast --test chart_schema

# The name of every object. By default the release's name, with `-holdfast` added unless it holds that word.
# @schema {"pattern": "^([a-z]([-a-z0-9]{0,52}[a-z0-9])?)?$"}
fullnameOverride: ""
# Labels for every object.
# @schema {"additionalProperties": {"type": "string"}}
commonLabels: {}
# Annotations for every object.
# @schema {"additionalProperties": {"type": "string"}}
commonAnnotations: {}

image:
  # Where you pushed the image.
  # @schema {"minLength": 1}
  repository: holdfast
  # By default the chart's `appVersion`.
  tag: ""
  # Pins the image, whatever the tag says.
  # @schema {"pattern": "^(sha256:[0-9a-f]{64})?$"}
  digest: ""
  # When the kubelet pulls.
  # @schema {"enum": ["Always", "IfNotPresent", "Never"]}
  pullPolicy: IfNotPresent
# Secrets to pull the image with, each as `{name: ...}`.
# @schema {"items": {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}, "additionalProperties": false}}
imagePullSecrets: []

# Every replica answers admission requests. One of them, the leader, also runs the hooks.
# @schema {"minimum": 0}
replicaCount: 2

# Holdfast's config file. Replicas reload it with no restart. The chart derives the webhook entries and RBAC from it.
config:
  mode: enforce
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
    kinds: [DaemonSet, Deployment, StatefulSet, Pod]
    scope: labelled
    namespaceSelector: {}
    drainNamespaceSelector: {}
    maxTimeout: 1h
    drainSkips:
      - matchLabels: {cluster.x-k8s.io/drain: skip}
      - matchExpressions: [{key: upgrade.cattle.io/controller, operator: Exists}]
    autoscalerTimeout: 2m
    stepEvents: true
    profiles:
      default:
        markPodNotReady: true
        delay: 10s
        timeout: 5m
  protect:
    mode: enforce
    namespaceSelector: {}
    maxDuration: null
    maxBlock: null
    tellAutoscalers: false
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
  nodeRelease:
    mode: enforce
  orphans:
    mode: warn
    minAge: 5m
  keys:
    mode: warn

tls:
  # Who issues the serving certificate. `docs/certificates.md` compares the modes.
  # @schema {"enum": ["self", "cert-manager", "secret"]}
  mode: self
  # How long a CA is valid, in `self` and `cert-manager` modes.
  # @schema {"pattern": "^([0-9]{1,6}[hms])+$"}
  caValidity: 8760h
  # How long a serving certificate is valid, in `self` and `cert-manager` modes.
  # @schema {"pattern": "^([0-9]{1,6}[hms])+$"}
  certValidity: 720h
  certManager:
    # An issuer of your own, as `{name, kind, group}`. By default the chart makes a CA and an Issuer.
    # @schema {"properties": {"name": {"type": "string"}, "kind": {"type": "string"}, "group": {"type": "string"}}, "additionalProperties": false}
    issuerRef: {}
  secret:
    # In `secret` mode, the Secret that holds `tls.crt` and `tls.key`.
    name: ""
    # The key of that Secret to publish as caBundle. Empty leaves caBundle to an injector of your own.
    # @schema {"pattern": "^[-._a-zA-Z0-9]*$"}
    caKey: ca.crt
  clientCA:
    # A ConfigMap with the CA of the API server's client certificate. Callers without one are refused.
    configMapName: ""
    # The same, from a Secret.
    secretName: ""
    # The key that holds the CA.
    # @schema {"pattern": "^[-._a-zA-Z0-9]+$"}
    key: ca.crt

webhook:
  # Call Holdfast at this base URL instead of its Service, for development and tests.
  # @schema {"pattern": "^(https://[^/?#@\\s]+(/[^?#\\s]*)?)?$"}
  url: ""
  # Annotations for the webhook configurations. The default keeps AKS from rewriting their selectors, which would
  # make the next upgrade with Helm 4 conflict.
  # @schema {"additionalProperties": {"type": "string"}}
  annotations:
    admissions.enforcer/disabled: "true"
  prepull:
    # What happens to a prepull job while Holdfast is down. Like all failure policies, it counts only while the
    # rule's mode is `enforce`; otherwise it is `Ignore`.
    # @schema {"enum": ["Fail", "Ignore"]}
    failurePolicy: Fail
    # How long the API server waits.
    # @schema {"minimum": 1, "maximum": 30}
    timeoutSeconds: 10
  protectedPods:
    # For the DELETE of a protected pod.
    # @schema {"enum": ["Fail", "Ignore"]}
    failurePolicy: Fail
    # How long the API server waits.
    # @schema {"minimum": 1, "maximum": 30}
    timeoutSeconds: 10
  hookedPods:
    # For the DELETE of a hooked pod whose profile names no policy. A pod on the host network or of class
    # `system-node-critical` passes all the same, since Holdfast may need its replacement in order to start.
    # @schema {"enum": ["Fail", "Ignore"]}
    failurePolicy: Fail
    # How long the API server waits.
    # @schema {"minimum": 1, "maximum": 30}
    timeoutSeconds: 3
  workflowPods:
    # For the DELETE of an Argo agent or exit-handler pod.
    # @schema {"enum": ["Fail", "Ignore"]}
    failurePolicy: Ignore
    # How long the API server waits.
    # @schema {"minimum": 1, "maximum": 30}
    timeoutSeconds: 3
  evictions:
    # For evictions, which do not carry their pod's labels. With `Guarded` they fail in the namespaces that have a
    # hooked or protected pod, other than a DaemonSet's, and pass elsewhere. With `Fail`, an outage stops all drains.
    # @schema {"enum": ["Guarded", "Fail", "Ignore"]}
    failurePolicy: Guarded
    # How long the API server waits.
    # @schema {"minimum": 1, "maximum": 30}
    timeoutSeconds: 3
  nodeLabels:
    # For a change of a node's labels. With `Fail`, kubelets and the control plane are not reviewed, so that nodes
    # can always join.
    # @schema {"enum": ["Fail", "Ignore"]}
    failurePolicy: Ignore
    # How long the API server waits.
    # @schema {"minimum": 1, "maximum": 30}
    timeoutSeconds: 3
  daemonSets:
    # For a DaemonSet, Deployment or StatefulSet that has opted in.
    # @schema {"enum": ["Fail", "Ignore"]}
    failurePolicy: Ignore
    # How long the API server waits.
    # @schema {"minimum": 1, "maximum": 30}
    timeoutSeconds: 3
  daemonSetPods:
    # For a new pod of any DaemonSet. With `Fail`, pods on the host network or of class `system-node-critical` are
    # not reviewed and get no readiness gate, since Holdfast may need them in order to start. New pods of other kinds
    # always pass while Holdfast is down.
    # @schema {"enum": ["Fail", "Ignore"]}
    failurePolicy: Ignore
    # How long the API server waits.
    # @schema {"minimum": 1, "maximum": 30}
    timeoutSeconds: 3
  # For a request that adds or changes one of Holdfast's labels or annotations. It gets only warnings, so it always
  # passes while Holdfast is down.
  # @schema {"properties": {"timeoutSeconds": {"type": "integer", "minimum": 1, "maximum": 30}}, "additionalProperties": false}
  keys:
    timeoutSeconds: 2
  # For an update that takes a node out of service or concerns its `holdfast.dev/release-at`, and for the eviction of
  # a marker pod. These always pass while Holdfast is down.
  # @schema {"properties": {"timeoutSeconds": {"type": "integer", "minimum": 1, "maximum": 30}}, "additionalProperties": false}
  drains:
    timeoutSeconds: 5

log:
  # The least severe level that is logged.
  # @schema {"enum": ["error", "warn", "info", "debug", "trace"]}
  level: info
  # How lines are written.
  # @schema {"enum": ["json", "text"]}
  format: json
# How long a stopping replica goes on serving, so that API servers stop calling it first.
# @schema {"pattern": "^([0-9]{1,6}[hms])+$"}
shutdownDelay: 5s

# Run on the node's network, for API servers that cannot reach pods. Each replica then needs a node of its own.
hostNetwork: false
ports:
  # The container's HTTPS port.
  # @schema {"minimum": 1, "maximum": 65535}
  webhook: 8443
  # The port for probes and metrics.
  # @schema {"minimum": 1, "maximum": 65535}
  admin: 8080
service:
  # Annotations for the Service.
  # @schema {"additionalProperties": {"type": "string"}}
  annotations: {}
  # The pods listen on both families, whatever this says.
  # @schema {"enum": ["SingleStack", "PreferDualStack", "RequireDualStack"]}
  ipFamilyPolicy: PreferDualStack
  # By default the cluster's own order.
  # @schema {"items": {"enum": ["IPv4", "IPv6"]}}
  ipFamilies: []
networkPolicy:
  # Limit who can reach the replicas, and cut marker pods off. For the replicas it has no effect with `hostNetwork`.
  enabled: false
  # NetworkPolicy peers that may reach the HTTPS port: your API servers, or on GKE and AKS their konnectivity agents. Empty means anyone. Check it with `helm test`.
  # @schema {"items": {"type": "object"}}
  webhookFrom: []
  # NetworkPolicy peers that may reach the admin port: your Prometheus. Empty means anyone.
  # @schema {"items": {"type": "object"}}
  adminFrom: []

serviceAccount:
  # Annotations for the replicas' ServiceAccount.
  # @schema {"additionalProperties": {"type": "string"}}
  annotations: {}
# Labels for every pod.
# @schema {"additionalProperties": {"type": "string"}}
podLabels: {}
# Annotations for every pod.
# @schema {"additionalProperties": {"type": "string"}}
podAnnotations: {}
# More environment variables for the replicas and the clean-up Job.
# @schema {"items": {"type": "object", "required": ["name"]}}
extraEnv: []
# For each container.
# @schema {"properties": {"requests": {"type": "object"}, "limits": {"type": "object"}}, "additionalProperties": false}
resources:
  requests: {cpu: 20m, memory: 48Mi}
  limits: {memory: 192Mi}
# With `securityContext`, this meets the restricted Pod Security level. On OpenShift, set both IDs to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
# For each container.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# An existing PriorityClass. By default the chart makes one that ranks just below the system's.
priorityClassName: ""
# For every pod.
# @schema {"additionalProperties": {"type": "string"}}
nodeSelector:
  kubernetes.io/os: linux
# For every pod. The default keeps them off KubeEdge's and OpenYurt's edge nodes, which an API server cannot call.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: node-role.kubernetes.io/edge, operator: DoesNotExist}
            - {key: openyurt.io/is-edge-worker, operator: NotIn, values: ["true"]}
# For every pod.
# @schema {"items": {"type": "object"}}
tolerations: []
# For the replicas. A constraint with no `labelSelector` gets theirs.
# @schema {"items": {"type": "object"}}
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
podDisruptionBudget:
  # Keep drains from taking all replicas at once.
  enabled: true
  # A count or a percentage.
  # @schema {"type": ["integer", "string"], "minimum": 1, "pattern": "^[1-9][0-9]*%$"}
  maxUnavailable: 1

exec:
  # Let Holdfast run hooks' commands in every namespace. Otherwise it can only where the ClusterRole `NAME-exec` is bound.
  allNamespaces: false

publicConfig:
  # The groups that may read the ConfigMap `holdfast-public`, as a tenant's `holdfast` command does. It has the modes,
  # `preDelete.kinds`, and the profiles that have no `namespaceSelector`, without their headers. They may also read
  # the leader's Lease. With no group, none of this is made.
  # @schema {"type": "array", "items": {"type": "string", "minLength": 1}}
  groups: ["system:authenticated"]

cleanup:
  # Run `holdfast cleanup` before an uninstall. Without it, labels, injected fields and holds stay on workloads.
  enabled: true
  # How long it waits for the hooks that run. Keep it under the `--timeout` of `helm uninstall`.
  wait: 2m
  # Cut short the hooks that are unfinished after that wait. Otherwise the uninstall fails, and Holdfast keeps working.
  force: false

monitoring:
  serviceMonitor:
    # Needs the Prometheus Operator's CRDs.
    enabled: false
    # Labels that your Prometheus selects on.
    # @schema {"additionalProperties": {"type": "string"}}
    labels: {}
    # How often to scrape.
    # @schema {"pattern": "^([0-9]{1,6}[hms])+$"}
    interval: 30s
  prometheusRule:
    # Alert rules over what the ServiceMonitor scrapes.
    enabled: false
    # Labels that your Prometheus selects on.
    # @schema {"additionalProperties": {"type": "string"}}
    labels: {}
    # Where you host the runbook. Each alert's `runbook_url` is this, with its section's anchor.
    # @schema {"pattern": "^[^#\\s]+$"}
    runbookUrl: docs/runbook.md
  dashboard:
    # A ConfigMap with a Grafana dashboard.
    enabled: false
    # Labels that Grafana's sidecar selects on.
    # @schema {"additionalProperties": {"type": "string"}}
    labels:
      grafana_dashboard: "1"
