{{/* The name of every object. 54 characters leave room for "-cleanup" in a label's value. */}}
{{- define "holdfast.name" -}}
{{- $default := ternary .Release.Name (printf "%s-holdfast" .Release.Name) (contains "holdfast" .Release.Name) -}}
{{- .Values.fullnameOverride | default ($default | replace "." "-" | trunc 54 | trimSuffix "-") -}}
{{- end }}

{{/* Takes (list $ COMPONENT). The CLI finds an installation by these labels, so they cannot be overridden. */}}
{{- define "holdfast.selector" -}}
app.kubernetes.io/name: holdfast
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT MORE_LABELS). */}}
{{- define "holdfast.labels" -}}
{{- $ := first . -}}
{{- $own := include "holdfast.selector" (initial .) | fromYaml -}}
{{- $standard := dict
      "app.kubernetes.io/version" $.Chart.AppVersion
      "app.kubernetes.io/managed-by" $.Release.Service
      "helm.sh/chart" (printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_.") -}}
{{- merge $own (last . | default dict) ($.Values.commonLabels | default dict) $standard | toYaml -}}
{{- end }}

{{/* An object's metadata. Takes a dict: root, and optionally component, suffix, clusterScoped, labels, annotations. */}}
{{- define "holdfast.metadata" -}}
metadata:
  name: {{ print (include "holdfast.name" .root) (.suffix | default "") | quote }}
  {{- if not .clusterScoped }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "holdfast.labels" (list .root (.component | default "webhook") .labels) | nindent 4 }}
  {{- with merge dict (.annotations | default dict) (.root.Values.commonAnnotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "holdfast.podMetadata" -}}
{{- $ := first . -}}
metadata:
  labels:
    {{- include "holdfast.labels" (append . $.Values.podLabels) | nindent 4 }}
  {{- with merge dict ($.Values.podAnnotations | default dict) ($.Values.commonAnnotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* What every pod's spec has. */}}
{{- define "holdfast.pod" -}}
enableServiceLinks: false
priorityClassName: {{ .Values.priorityClassName | default (include "holdfast.name" .) | quote }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- with .Values.podSecurityContext }}
{{ dict "securityContext" . | toYaml }}
{{- end }}
{{- end }}

{{/* What every container has. */}}
{{- define "holdfast.container" -}}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
image: {{ list $image .Values.image.digest | compact | join "@" | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- range $field := list "resources" "securityContext" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Empty when someone else keeps the caBundle. */}}
{{- define "holdfast.publishesCA" -}}
{{- with .Values.tls }}{{ if or (eq .mode "self") (and (eq .mode "secret") .secret.caKey) }}true{{ end }}{{ end -}}
{{- end }}

{{/* A duration in seconds. Helm can parse one only by adding it to a date. */}}
{{- define "holdfast.seconds" -}}
{{- toDate "2006-01-02T15:04:05Z07:00" "1970-01-01T00:00:00Z" | mustDateModify . | unixEpoch -}}
{{- end }}

{{/* What the schema cannot say. */}}
{{- define "holdfast.validate" -}}
{{- $tls := .Values.tls -}}
{{- $least := ternary (dict "caValidity" "1h" "certValidity" "1h") (dict "caValidity" "30s" "certValidity" "10s") (eq $tls.mode "cert-manager") -}}
{{- range $key, $limit := $least -}}
  {{- $seconds := include "holdfast.seconds" (get $tls $key) | int64 -}}
  {{- if or (lt $seconds (include "holdfast.seconds" $limit | int64)) (gt $seconds (include "holdfast.seconds" "876000h" | int64)) -}}
    {{- fail (printf "tls.%s: must be between %s and 876000h in %s mode" $key $limit $tls.mode) -}}
  {{- end -}}
{{- end -}}
{{- if and (eq $tls.mode "secret") (not $tls.secret.name) -}}
  {{- fail "tls.secret.name: needed when tls.mode is secret" -}}
{{- end -}}
{{- if and $tls.clientCA.configMapName $tls.clientCA.secretName -}}
  {{- fail "tls.clientCA: set configMapName or secretName, not both" -}}
{{- end -}}
{{- if eq (int .Values.ports.webhook) (int .Values.ports.admin) -}}
  {{- fail "ports.admin: must differ from ports.webhook" -}}
{{- end -}}
{{- end }}
