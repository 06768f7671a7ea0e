{{/*
Takes a list of entries, and gives them as YAML with those that have side effects made ready for the secret path.

Only a review whose path has the secret has effects, and only an entry that fails open can keep a path secret. So:

  X, Ignore   becomes  standby.X
  X, Fail     stays, to give verdicts, and gets the twin standby.X, which fails open.
              A rule that wants a wider twin gives an entry X of each policy.

The replicas copy each standby.X to the configuration NAME-effects, as X with the secret, and then switch it off with
a match condition. Earlier releases have no entry of that name, so a rollback takes the condition away with it.
*/}}
{{- define "holdfast.withStandbyEntries" -}}
{{- $failOpen := list -}}
{{- range . }}{{ if eq .failurePolicy "Ignore" }}{{ $failOpen = append $failOpen .name }}{{ end }}{{ end -}}
{{- $entries := list -}}
{{- range . -}}
  {{- $hasEffects := ne .sideEffects "None" -}}
  {{- $failsClosed := eq .failurePolicy "Fail" -}}
  {{- if or $failsClosed (not $hasEffects) }}{{ $entries = append $entries . }}{{ end -}}
  {{- if and $hasEffects (not (and $failsClosed (has .name $failOpen))) -}}
    {{- $entries = append $entries (merge (dict "name" (print "standby." .name) "failurePolicy" "Ignore") .) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $entries -}}
{{- end }}

{{/*
Takes the result of holdfast.withStandbyEntries, and gives as YAML the entries X that only a standby.X has replaced.

An entry with a new name has no caBundle until a replica writes one, and fails open meanwhile. So the upgrade that
brings the standby entries keeps the old ones beside them, and the replicas remove those later.
*/}}
{{- define "holdfast.replacedEntries" -}}
{{- $names := list -}}
{{- range . }}{{ $names = append $names .name }}{{ end -}}
{{- $replaced := list -}}
{{- range . -}}
  {{- $name := trimPrefix "standby." .name -}}
  {{- if not (has $name $names) }}{{ $replaced = append $replaced (merge (dict "name" $name) .) }}{{ end -}}
{{- end -}}
{{- toYaml $replaced -}}
{{- end }}
