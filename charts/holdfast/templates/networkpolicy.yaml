{{- /* The replicas' egress stays open: hooks call whichever pod is being deleted. */}}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "holdfast.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels:
      {{- include "holdfast.selector" (list . "webhook") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.ports.webhook }}, protocol: TCP}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{port: {{ .Values.ports.admin }}, protocol: TCP}]
      {{- with .Values.networkPolicy.adminFrom }}
      from:
        {{- toYaml . | nindent 8 }}
        - podSelector:
            matchLabels:
              {{- include "holdfast.selector" (list $ "test") | nindent 14 }}
      {{- end }}
{{- if include "holdfast.makesMarkers" . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "holdfast.metadata" (dict "root" . "component" "marker" "suffix" "-marker") }}
spec:
  podSelector:
    matchLabels:
      {{- include "holdfast.selector" (list . "marker") | nindent 6 }}
  policyTypes: [Ingress, Egress]
{{- end }}
{{- end }}
