{{- define "holdfast.rule.protect" -}}
guardsEvictions: true

validating:
  - {{- include "holdfast.entry" (list . "/validate" "protected-pods" .root.Values.webhook.protectedPods .config.namespaceSelector) | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/protect, operator: Exists}
        - {key: holdfast.dev/protect, operator: NotIn, values: ["false"]}
    {{- include "holdfast.podDeletion" .root | nindent 4 }}
      {{- include "holdfast.notControllers" .config.controllers | nindent 6 }}
{{- end }}
