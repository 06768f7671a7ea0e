apiVersion: v1
kind: Service
{{ include "holdfast.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  selector:
    {{- include "holdfast.selector" (list . "webhook") | nindent 4 }}
  ipFamilyPolicy: {{ .Values.service.ipFamilyPolicy }}
  {{- with .Values.service.ipFamilies }}
  ipFamilies: {{ toJson . }}
  {{- end }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP, appProtocol: https}
    - {name: admin, port: 8080, targetPort: admin, protocol: TCP, appProtocol: http}
