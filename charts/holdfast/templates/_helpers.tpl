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

{{/* An object's metadata. Takes a dict: root, and optionally component, name, suffix, clusterScoped, labels, annotations. */}}
{{- define "holdfast.metadata" -}}
metadata:
  name: {{ .name | default (print (include "holdfast.name" .root) (.suffix | default "")) | quote }}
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

{{/* What every pod's spec has but a marker's. */}}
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

{{- define "holdfast.image" -}}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
image: {{ list $image .Values.image.digest | compact | join "@" | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Empty unless hooks can run for a drain. */}}
{{- define "holdfast.makesMarkers" -}}
{{- if and (eq (include "holdfast.rules" . | fromYaml).modes.preDelete "enforce") (has "DaemonSet" (include "holdfast.kinds" . | fromJsonArray)) }}true{{ end -}}
{{- end }}

{{/* What the name of each marker begins with, and of no replica: a template's hash has no vowel. */}}
{{- define "holdfast.markerPrefix" -}}
{{- print (include "holdfast.name" .) "-drain-" | trunc 58 -}}
{{- end }}

{{/* What every container has but a marker's. */}}
{{- define "holdfast.container" -}}
{{ include "holdfast.image" . }}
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

{{/* A label's value as the binary reads it. toString would give "<nil>" for null, and "1e+06" for a million. */}}
{{- define "holdfast.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end }}

{{/* A duration in nanoseconds, or empty if it is over the binary's limit of 100000d. Helm's own parser has no days. */}}
{{- define "holdfast.nanoseconds" -}}
{{- $units := dict "d" 86400e9 "h" 3600e9 "m" 60e9 "s" 1e9 "ms" 1e6 "us" 1e3 "ns" 1 -}}
{{- $most := 8640000000000000000 -}}
{{- $total := 0 -}}
{{- $fits := true -}}
{{- range regexFindAll "[0-9.]+[a-z]+" (toString . | nospace) -1 -}}
  {{- $term := mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[a-z]+" .)) -}}
  {{- $fits = and $fits (le $term (float64 $most)) (le (int64 $term) (sub $most $total)) -}}
  {{- $total = add $total (int64 $term) -}}
{{- end -}}
{{- if $fits }}{{ $total }}{{ end -}}
{{- end }}

{{- define "holdfast.seconds" -}}
{{- div (include "holdfast.nanoseconds" . | int64) 1000000000 -}}
{{- end }}
