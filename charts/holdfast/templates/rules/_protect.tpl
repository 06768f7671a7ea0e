{{- define "holdfast.rule.protect" -}}
guardsEvictions: true

{{- if .config.maxBlock }}
rbac:
  # The clock of maxBlock is an annotation on the node, where a tenant cannot reset it.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
{{- end }}

validating:
  - {{- include "holdfast.entry" (list . "/validate" "protected-pods" .root.Values.webhook.protectedPods .config.namespaceSelector) | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/protect, operator: Exists}
        - {key: holdfast.dev/protect, operator: NotIn, values: ["false"]}
    {{- include "holdfast.podDeletion" .root | nindent 4 }}
      {{- include "holdfast.notControllers" .config.controllers | nindent 6 }}
{{- end }}
