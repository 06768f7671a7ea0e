apiVersion: v1
kind: ConfigMap
{{ include "holdfast.metadata" (dict "root" . "component" "config") }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
