{{- if .Values.monitoring.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "holdfast.metadata" (dict "root" . "labels" .Values.monitoring.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "holdfast.selector" (list . "webhook") | nindent 6 }}
  endpoints:
    - {port: admin, path: /metrics, interval: {{ .Values.monitoring.serviceMonitor.interval }}}
{{- end }}
