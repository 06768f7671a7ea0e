{{- if eq .Values.tls.mode "cert-manager" }}
{{- $name := include "holdfast.name" . }}
{{- $issuer := .Values.tls.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" $name }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "holdfast.metadata" (dict "root" . "suffix" "-root") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "holdfast.metadata" (dict "root" . "suffix" "-root") }}
spec:
  isCA: true
  commonName: Holdfast CA
  secretName: {{ print $name "-root" | quote }}
  duration: {{ .Values.tls.caValidity }}
  {{- /* The injector replaces a CA with no overlap. With the same key, leaves verify under the old one and the new. */}}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ print $name "-root" | quote }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "holdfast.metadata" (dict "root" .) }}
spec:
  ca: {secretName: {{ print $name "-root" | quote }}}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "holdfast.metadata" (dict "root" .) }}
spec:
  secretName: {{ print $name "-tls" | quote }}
  duration: {{ .Values.tls.certValidity }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  usages: [digital signature, server auth]
  issuerRef: {{ toJson $issuer }}
  {{- $host := (urlParse .Values.webhook.url).hostname }}
  {{- $isAddress := regexMatch "^[0-9.]+$|:" $host }}
  dnsNames: {{ list (printf "%s.%s.svc" $name .Release.Namespace) (ternary "" $host $isAddress) | compact | toJson }}
  {{- if $isAddress }}
  ipAddresses: [{{ quote $host }}]
  {{- end }}
{{- end }}
