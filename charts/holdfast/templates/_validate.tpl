{{/*
What the schema cannot say. A value that the binary refuses would keep new replicas from starting, so it has to fail
here. tests/scenarios/values.rs checks that the two agree.
*/}}
{{- define "holdfast.validate" -}}
{{- include "holdfast.validate.tls" .Values.tls -}}
{{- include "holdfast.validate.duration" (list "shutdownDelay" .Values.shutdownDelay) -}}
{{- if eq (int .Values.ports.webhook) (int .Values.ports.admin) -}}
  {{- fail "ports.admin: must differ from ports.webhook" -}}
{{- end -}}
{{- range $index, $selector := .Values.config.preDelete.drainSkips -}}
  {{- include "holdfast.validate.selector" (list (printf "config.preDelete.drainSkips[%d]" $index) $selector) -}}
{{- end -}}
{{- /* Durations and selectors are known by their form, so those of a new rule are checked too. */ -}}
{{- range $name, $section := .Values.config -}}
  {{- if kindIs "map" $section -}}
    {{- range $key, $value := $section -}}
      {{- $path := printf "config.%s.%s" $name $key -}}
      {{- if hasSuffix "Selector" $key -}}
        {{- include "holdfast.validate.selector" (list $path $value) -}}
      {{- else if kindIs "string" $value -}}
        {{- include "holdfast.validate.duration" (list $path $value) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $name, $hook := .Values.config.preDelete.profiles -}}
  {{- if has $name (list "" "disabled") -}}
    {{- fail (printf "config.preDelete.profiles: no profile may be called %q" $name) -}}
  {{- end -}}
  {{- include "holdfast.validate.labelValue" (list "config.preDelete.profiles" $name) -}}
  {{- include "holdfast.validate.hook" (list (print "config.preDelete.profiles." $name) $hook) -}}
{{- end -}}
{{- end }}

{{- define "holdfast.validate.tls" -}}
{{- $isCertManager := eq .mode "cert-manager" -}}
{{- $seconds := dict -}}
{{- range $key, $least := ternary (dict "caValidity" "1h" "certValidity" "1h") (dict "caValidity" "30s" "certValidity" "10s") $isCertManager -}}
  {{- $own := include "holdfast.seconds" (get $ $key) | int64 -}}
  {{- if or (lt $own (include "holdfast.seconds" $least | int64)) (gt $own (include "holdfast.seconds" "876000h" | int64)) -}}
    {{- fail (printf "tls.%s: must be between %s and 876000h in %s mode" $key $least $.mode) -}}
  {{- end -}}
  {{- $_ := set $seconds $key $own -}}
{{- end -}}
{{- /*
cert-manager renews each certificate after two thirds of its life, and the caBundle follows only when the leaf is
renewed. So a leaf's first two thirds have to fit into the CA's last third.
*/ -}}
{{- if and $isCertManager (not .certManager.issuerRef) (le $seconds.caValidity (mul 2 $seconds.certValidity)) -}}
  {{- fail "tls.caValidity: must be more than twice tls.certValidity in cert-manager mode, or the caBundle can expire before it is renewed" -}}
{{- end -}}
{{- if and (eq .mode "secret") (not .secret.name) -}}
  {{- fail "tls.secret.name: needed when tls.mode is secret" -}}
{{- end -}}
{{- if and .clientCA.configMapName .clientCA.secretName -}}
  {{- fail "tls.clientCA: set configMapName or secretName, not both" -}}
{{- end -}}
{{- end }}

{{/* This and the templates below take (list PATH VALUE). */}}
{{- define "holdfast.validate.hook" -}}
{{- $path := first . -}}
{{- $hook := last . -}}
{{- range $key, $value := pick $hook "delay" "timeout" "abandonAfter" -}}
  {{- include "holdfast.validate.duration" (list (print $path "." $key) $value) -}}
  {{- if and (ne $key "delay") (eq (include "holdfast.nanoseconds" $value) "0") -}}
    {{- fail (printf "%s.%s: must be longer than 0s" $path $key) -}}
  {{- end -}}
{{- end -}}
{{- if gt (float64 $hook.maxConcurrent) 4294967295.0 -}}
  {{- fail (printf "%s.maxConcurrent: must be 4294967295 or less" $path) -}}
{{- end -}}
{{- include "holdfast.validate.call" (list $path $hook) -}}
{{- if and $hook.http $hook.exec }}{{ fail (printf "%s.exec: a hook has either http or exec" $path) }}{{ end -}}
{{- if kindIs "map" $hook.idle -}}
  {{- $idle := $hook.idle -}}
  {{- if or (eq (empty $idle.http) (empty $idle.exec)) ($idle.http | default $idle.exec).cancel -}}
    {{- fail (printf "%s.idle: needs either http or exec, with no cancel" $path) -}}
  {{- else if and (kindIs "slice" $hook.reasons) (not (has "scaleDown" $hook.reasons)) -}}
    {{- fail (printf "%s.idle: needs scaleDown among the reasons" $path) -}}
  {{- end -}}
  {{- include "holdfast.validate.call" (list (print $path ".idle") $idle) -}}
{{- end -}}
{{- with $hook.order -}}
  {{- if ne (len .) (len (join " " . | replace "exec" "http" | splitList " " | uniq)) }}{{ fail (printf "%s.order: names a step twice" $path) }}{{ end -}}
{{- end -}}
{{- include "holdfast.validate.selector" (list (print $path ".dependents") $hook.dependents) -}}
{{- include "holdfast.validate.selector" (list (print $path ".namespaceSelector") $hook.namespaceSelector) -}}
{{- include "holdfast.validate.labels" (list (print $path ".labelsHandler") $hook.labelsHandler) -}}
{{- range $hook.finalizersHandler -}}
  {{- include "holdfast.validate.labelKey" (list (print $path ".finalizersHandler") .) -}}
{{- end -}}
{{- end }}

{{- define "holdfast.validate.call" -}}
{{- $path := first . -}}
{{- with (last .).http -}}
  {{- $port := toString .port -}}
  {{- if regexMatch "[a-z]" $port -}}
    {{- include "holdfast.validate.labelValue" (list (print $path ".http.port") $port) -}}
  {{- else if or (lt (atoi $port) 1) (gt (atoi $port) 65535) -}}
    {{- fail (printf "%s.http.port: %q is neither 1 to 65535 nor a port's name" $path $port) -}}
  {{- end -}}
  {{- range $name, $value := .headers -}}
    {{- if not (regexMatch "^[-!#$%&'*+.^_`|~A-Za-z0-9]+$" $name) -}}
      {{- fail (printf "%s.http.headers: %q is not a header's name" $path $name) -}}
    {{- else if regexMatch "^(holdfast-.*|connection|content-length|expect|host|te|trailer|transfer-encoding|upgrade|user-agent)$" (lower $name) -}}
      {{- fail (printf "%s.http.headers: %q is Holdfast's to set" $path $name) -}}
    {{- else if regexMatch "[[:cntrl:]]" (include "holdfast.text" $value) -}}
      {{- fail (printf "%s.http.headers: %q has a line break or another control character in its value" $path $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- with (last .).exec -}}
  {{- range $field, $exec := dict "exec" . "exec.cancel" .cancel -}}
    {{- if and $exec (eq (toString (first $exec.command)) "") }}{{ fail (printf "%s.%s.command: must name a program" $path $field) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "holdfast.validate.duration" -}}
{{- if not (include "holdfast.nanoseconds" (last .)) -}}
  {{- fail (printf "%s: must be 100000d or less" (first .)) -}}
{{- end -}}
{{- end }}

{{- define "holdfast.validate.selector" -}}
{{- $selector := last . | default dict -}}
{{- include "holdfast.validate.labels" (list (print (first .) ".matchLabels") $selector.matchLabels) -}}
{{- range $index, $term := $selector.matchExpressions -}}
  {{- $path := printf "%s.matchExpressions[%d]" (first $) $index -}}
  {{- include "holdfast.validate.labelKey" (list (print $path ".key") .key) -}}
  {{- $needsValues := has .operator (list "In" "NotIn") -}}
  {{- if eq $needsValues (empty .values) -}}
    {{- fail (printf "%s.values: %s %s" $path .operator (ternary "needs at least one value" "takes no values" $needsValues)) -}}
  {{- end -}}
  {{- range .values }}{{ include "holdfast.validate.labelValue" (list (print $path ".values") .) }}{{ end -}}
{{- end -}}
{{- end }}

{{- define "holdfast.validate.labels" -}}
{{- range $key, $value := last . -}}
  {{- include "holdfast.validate.labelKey" (list (first $) $key) -}}
  {{- include "holdfast.validate.labelValue" (list (first $) $value) -}}
{{- end -}}
{{- end }}

{{- define "holdfast.validate.labelKey" -}}
{{- $part := "[a-z0-9]([-a-z0-9]*[a-z0-9])?" -}}
{{- $pattern := printf "^(%s([.]%s)*/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$" $part $part -}}
{{- if or (not (regexMatch $pattern (last .))) (regexMatch "^[^/]{254}" (last .)) -}}
  {{- fail (printf "%s: %q is not a label key, such as tier or example.com/tier" (first .) (last .)) -}}
{{- end -}}
{{- end }}

{{- define "holdfast.validate.labelValue" -}}
{{- $text := include "holdfast.text" (last .) -}}
{{- if not (regexMatch "^([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?$" $text) -}}
  {{- fail (printf "%s: %q must be at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end" (first .) $text) -}}
{{- end -}}
{{- end }}
