{{- /* Holdfast can run no command until this is bound. A namespace's administrator may bind it there. */}}
{{- $name := include "holdfast.name" . }}
{{- $meta := dict "root" . "suffix" "-exec" "clusterScoped" true }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "holdfast.metadata" $meta }}
rules:
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
{{- if (.Values.exec | default dict).allNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "holdfast.metadata" $meta }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ print $name "-exec" | quote }}}
subjects:
  {{- range list $name (print $name "-cleanup") }}
  - {kind: ServiceAccount, name: {{ quote . }}, namespace: {{ quote $.Release.Namespace }}}
  {{- end }}
{{- end }}
