{{- define "holdfast.rule.orphans" -}}
rbac:
  # Whether an agent's workflow has finished.
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [get]}
  # Whether a pod's claim is gone, and whether its StatefulSet would make another.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
{{- end }}
