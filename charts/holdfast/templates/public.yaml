{{- /*
The part of the config that tenants may read: the modes, the kinds, and the profiles that any namespace may name.
They cannot list ConfigMaps here, so its name is the same in every release.
*/}}
{{- with dig "publicConfig" "groups" (list "system:authenticated") .Values.AsMap }}
{{- $config := include "holdfast.config" $ | fromJson }}
{{- $public := pick $config "mode" }}
{{- range $name, $section := $config }}
  {{- if kindIs "map" $section }}{{ with pick $section "mode" }}{{ $_ := set $public $name . }}{{ end }}{{ end }}
{{- end }}
{{- $profiles := ($.Files.Get "files/default-config.json" | fromJson).preDelete.profiles }}
{{- range $name, $hook := $config.preDelete.profiles }}
  {{- $hook = $hook | default dict }}
  {{- /* A header can hold a token. */}}
  {{- range list $hook.http ($hook.idle | default dict).http }}{{ with . }}{{ $_ := unset . "headers" }}{{ end }}{{ end }}
  {{- $_ := set $profiles $name $hook }}
  {{- if $hook.namespaceSelector }}{{ $_ := unset $profiles $name }}{{ end }}
{{- end }}
{{- $preDelete := dict "kinds" (include "holdfast.kinds" $ | fromJsonArray) "profiles" $profiles }}
{{- $_ := set $public "preDelete" (mergeOverwrite $preDelete (pick $config.preDelete "mode")) }}
{{- $metadata := include "holdfast.metadata" (dict "root" $ "component" "public-config" "name" "holdfast-public") }}
apiVersion: v1
kind: ConfigMap
{{ $metadata }}
data:
  lease: {{ include "holdfast.name" $ | quote }}
  config.yaml: |
    {{- toYaml $public | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ $metadata }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [holdfast-public]
    verbs: [get]
  # Telling whether Holdfast is running.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "holdfast.name" $ | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-public}
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
