{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $name := print (include "holdfast.name" .) "-test" }}
{{- $hasWebhooks := (include "holdfast.rules" . | fromYaml).validating }}
{{- if $hasWebhooks }}
{{- /* These are no hooks, since `helm test --logs` takes every hook for a pod. Holdfast refuses all that they allow. */}}
{{- $meta := dict "root" . "component" "test" "suffix" "-test" }}
apiVersion: v1
kind: ServiceAccount
{{ include "holdfast.metadata" $meta }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "holdfast.metadata" $meta }}
rules:
  - {apiGroups: [""], resources: [pods], resourceNames: [{{ quote $name }}], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "holdfast.metadata" $meta }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}}
---
{{- end }}
apiVersion: v1
kind: Pod
{{ include "holdfast.metadata" (dict "root" . "component" "test" "suffix" "-test" "labels" .Values.podLabels "annotations" (merge $hook (.Values.podAnnotations | default dict))) }}
spec:
  restartPolicy: Never
  {{- if $hasWebhooks }}
  serviceAccountName: {{ quote $name }}
  {{- else }}
  automountServiceAccountToken: false
  {{- end }}
  {{- include "holdfast.pod" . | nindent 2 }}
  containers:
    - name: probe
      {{- include "holdfast.container" . | nindent 6 }}
      args:
        - probe
        - http://{{ include "holdfast.name" . }}.{{ .Release.Namespace }}.svc:8080/readyz
        {{- if $hasWebhooks }}
        - --dry-run-on={{ $name }}
        {{- end }}
      {{- with .Values.extraEnv }}
      env:
        {{- toYaml . | nindent 8 }}
      {{- end }}
