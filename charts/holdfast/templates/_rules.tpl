{{/*
What the rules need, as YAML. A rule is a section NAME of `config` with a `mode`. Unless it is disabled, its partial
in rules/ is rendered: the template `holdfast.rule.NAME`, which takes a dict (root, config, enforced) and gives any of

  validating, mutating: its webhook entries
  rbac:                 its rules for the ClusterRole
  guardsEvictions:      true, if it needs the one entry for evictions that all rules share
*/}}
{{- define "holdfast.rules" -}}
{{- $all := dict "modes" dict "validating" list "mutating" list "rbac" list -}}
{{- $evictionGuards := list -}}
{{- $sections := include "holdfast.config" . | fromJson -}}
{{- range $name, $config := $sections -}}
  {{- if and (kindIs "map" $config) (hasKey $config "mode") -}}
    {{- $mode := include "holdfast.mode" (list $config.mode $sections.mode) -}}
    {{- $_ := set $all.modes $name $mode -}}
    {{- if ne $mode "disabled" -}}
      {{- $enforced := eq $mode "enforce" -}}
      {{- $own := include (print "holdfast.rule." $name) (dict "root" $ "config" $config "enforced" $enforced) | fromYaml -}}
      {{- with $own.Error }}{{ fail (printf "the partial of %s is not YAML: %s" $name .) }}{{ end -}}
      {{- range list "validating" "mutating" "rbac" -}}
        {{- $_ := set $all . (concat (get $all .) (get $own . | default list) | uniq) -}}
      {{- end -}}
      {{- if $own.guardsEvictions }}{{ $evictionGuards = append $evictionGuards $enforced }}{{ end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $evictions := dict "root" $ "enforced" (has true $evictionGuards) -}}
{{- if $evictionGuards -}}
  {{- $_ := set $all "validating" (include "holdfast.evictions" $evictions | fromYaml | append $all.validating) -}}
{{- end -}}
{{- range list "validating" "mutating" -}}
  {{- $_ := set $all . (include "holdfast.withStandbyEntries" (get $all .) | fromYamlArray) -}}
{{- end -}}
{{- if and $evictions.enforced (eq .Values.webhook.evictions.failurePolicy "Guarded") -}}
  {{- $_ := set $all "validating" (include "holdfast.guardedEvictions" $evictions | fromYaml | append $all.validating) -}}
{{- end -}}
{{- if $all.validating -}}
  {{- $_ := set $all "validating" (include "holdfast.testEntry" $ | fromYaml | append $all.validating) -}}
{{- end -}}
{{- toYaml $all -}}
{{- end }}

{{/* The lowest of a list of modes. Any other word is `off`, which YAML turns into false if it is not quoted. */}}
{{- define "holdfast.mode" -}}
{{- $lowest := 3 -}}
{{- range . }}{{ $lowest = min $lowest (get (dict "audit" 1 "warn" 2 "enforce" 3) (toString .) | default 0) }}{{ end -}}
{{- index (list "disabled" "audit" "warn" "enforce") $lowest -}}
{{- end }}

{{/* `preDelete.kinds`, as JSON. */}}
{{- define "holdfast.kinds" -}}
{{- dig "kinds" (list "DaemonSet" "Deployment" "StatefulSet" "Pod") .Values.config.preDelete | toJson -}}
{{- end }}

{{/* The resources of those kinds, DaemonSets and pods aside, as JSON. */}}
{{- define "holdfast.otherWorkloads" -}}
{{- $resources := list -}}
{{- range without (include "holdfast.kinds" . | fromJsonArray) "DaemonSet" "Pod" }}{{ $resources = append $resources (printf "%ss" (lower .)) }}{{ end -}}
{{- $resources | uniq | sortAlpha | toJson -}}
{{- end }}

{{/* `config`, as JSON. After `helm upgrade --reuse-values`, the values lack what is newer than the last release. */}}
{{- define "holdfast.config" -}}
{{- $config := .Files.Get "files/default-config.json" | fromJson -}}
{{- range $key, $value := .Values.config }}{{ $_ := set $config $key $value }}{{ end -}}
{{- toJson $config -}}
{{- end }}
