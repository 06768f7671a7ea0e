{{- /* Some providers allow system-cluster-critical outside kube-system only with a quota for it. */}}
{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "holdfast.metadata" (dict "root" . "clusterScoped" true) }}
value: 1000000000
description: Holdfast's own pods, which fail-closed webhooks depend on.
{{- end }}
