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
