{{- $rules := include "holdfast.rules" . | fromYaml }}
{{- $annotations := .Values.webhook.annotations | default dict | deepCopy }}
{{- if eq .Values.tls.mode "cert-manager" }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "holdfast.name" .)) }}
{{- end }}
{{- $name := include "holdfast.name" . }}
{{- $hasEffects := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" (print $name "-effects") }}
{{- $bringsStandbyEntries := and .Release.IsUpgrade (not $hasEffects) }}
{{- range $type := list "mutating" "validating" }}
{{- with get $rules $type }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ title $type }}WebhookConfiguration
{{ include "holdfast.metadata" (dict "root" $ "clusterScoped" true "annotations" $annotations) }}
webhooks:
  {{- $replaced := ternary (include "holdfast.replacedEntries" . | fromYamlArray) list $bringsStandbyEntries }}
  {{- concat . $replaced | toYaml | nindent 2 }}
{{- end }}
---
# The replicas fill this with copies of the standby entries, whose paths have a secret.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ title $type }}WebhookConfiguration
{{ include "holdfast.metadata" (dict "root" $ "clusterScoped" true "suffix" "-effects" "annotations" $.Values.webhook.annotations) }}
{{- end }}
