# Turns off what the defaults leave on, in each way that YAML can say so.
config:
  exclude: {namespaces: []}
  prepull: {mode: disabled}
  preDelete: {mode: off}
  protect: {mode: "off", namespaceSelector: null}
  workflows: {mode: false}
  nodeLabels: {mode: disabled}
  nodeRelease: {mode: disabled}
  orphans: {mode: disabled}
  keys: {mode: disabled}
tls:
  mode: secret
  secret: {name: serving, caKey: ""}
commonLabels: null
commonAnnotations: null
podLabels: null
podAnnotations: null
webhook: {annotations: null}
affinity: null
nodeSelector: null
resources: null
topologySpreadConstraints: null
podSecurityContext: {runAsUser: null, runAsGroup: null}
podDisruptionBudget: {enabled: false}
cleanup: {enabled: false}
