{{- /*
An earlier release refuses a key that it does not know, and its replicas and command line read this file during an
upgrade. So a newer key is left out while it has its default. So is preDelete.kinds, whose default has a newer kind.
*/}}
{{- $config := deepCopy .Values.config }}
{{- $defaults := .Files.Get "files/default-config.json" | fromJson }}
{{- range $section, $keys := dict "preDelete" (list "kinds" "namespaceSelector" "drainNamespaceSelector" "drainSkips" "autoscalerTimeout" "stepEvents") "protect" (list "maxBlock" "tellAutoscalers") }}
  {{- range $keys }}
    {{- if deepEqual (dig $section . nil $config) (dig $section . nil $defaults) }}{{ $_ := unset (get $config $section) . }}{{ end }}
  {{- end }}
{{- end }}
{{- $newer := omit $defaults
      "exclude" "exempt" "prepull" "preDelete" "protect" "workflows" "nodeLabels" "orphans" }}
{{- range $key, $default := $newer }}
  {{- if deepEqual (get $config $key) $default }}{{ $config = omit $config $key }}{{ end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
{{- /* With webhook.url, the Deployment's status does not tell the command line whether Holdfast is running. */}}
{{- $annotations := dict "holdfast.dev/called-by" (empty .Values.webhook.url | ternary "service" "url") }}
{{ include "holdfast.metadata" (dict "root" . "component" "config" "annotations" $annotations) }}
data:
  config.yaml: |
    {{- toYaml $config | nindent 4 }}
