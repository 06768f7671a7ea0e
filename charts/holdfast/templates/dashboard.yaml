{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "holdfast.metadata" (dict "root" . "component" "dashboard" "suffix" "-dashboard" "labels" .Values.monitoring.dashboard.labels) }}
data:
  holdfast.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
