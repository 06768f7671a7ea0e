{{- define "holdfast.rule.workflows" -}}
guardsEvictions: true

validating:
  # A selector cannot say "or", so each kind of pod has an entry.
  {{- range $name := list "workflow-agents" "workflow-exit-handlers" }}
  - {{- include "holdfast.entry" (list $ "/validate" $name $.root.Values.webhook.workflowPods) | nindent 4 }}
    objectSelector:
      matchExpressions:
        {{- if eq $name "workflow-agents" }}
        - {key: workflows.argoproj.io/component, operator: In, values: [agent]}
        {{- else }}
        - {key: workflows.argoproj.io/on-exit, operator: Exists}
        - {key: workflows.argoproj.io/component, operator: NotIn, values: [agent]}
        {{- end }}
        - {key: holdfast.dev/protect, operator: NotIn, values: ["false"]}
    {{- include "holdfast.podDeletion" $.root | nindent 4 }}
      {{- include "holdfast.notControllers" $.config.controllers | nindent 6 }}
  {{- end }}

rbac:
  # Whether a pod's workflow still runs, and whether an agent has unfinished tasks.
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [workflowtasksets], verbs: [get]}
{{- end }}
