{{/* Binds the Role and the ClusterRole of one name to the ServiceAccount of that name. Takes holdfast.metadata's dict. */}}
{{- define "holdfast.bindings" -}}
{{- $name := print (include "holdfast.name" .root) (.suffix | default "") | quote -}}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "holdfast.metadata" (set (omit $ "clusterScoped") "clusterScoped" (eq $kind "ClusterRole")) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.root.Release.Namespace | quote }}}
{{- end }}
{{- end }}
