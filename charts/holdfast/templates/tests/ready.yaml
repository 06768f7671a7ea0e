{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: Pod
{{ include "holdfast.metadata" (dict "root" . "component" "test" "suffix" "-test" "labels" .Values.podLabels "annotations" (merge $hook (.Values.podAnnotations | default dict))) }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "holdfast.pod" . | nindent 2 }}
  containers:
    - name: probe
      {{- include "holdfast.container" . | nindent 6 }}
      args:
        - probe
        - http://{{ include "holdfast.name" . }}.{{ .Release.Namespace }}.svc:8080/readyz
