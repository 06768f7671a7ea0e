{{/*
The head of one webhook entry. Takes a dict: root, name, path, settings (its values), enforced,
and optionally namespaces (a label selector that narrows it further).
*/}}
{{- define "holdfast.entry" -}}
{{- $ := .root -}}
name: {{ .name }}.holdfast.dev
admissionReviewVersions: [v1]
{{- /* No caBundle: whoever renders it would fight its owner over it at every upgrade. */}}
clientConfig:
  {{- if $.Values.webhook.url }}
  url: {{ print (trimSuffix "/" $.Values.webhook.url) .path | quote }}
  {{- else }}
  service:
    name: {{ include "holdfast.name" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
    path: {{ .path }}
    port: 443
  {{- end }}
{{- /* A rule that would refuse nothing must not refuse everything while Holdfast is down. */}}
failurePolicy: {{ ternary .settings.failurePolicy "Ignore" (not (empty .enforced)) }}
timeoutSeconds: {{ .settings.timeoutSeconds }}
matchPolicy: Equivalent
{{- $narrower := .namespaces | default dict }}
{{- $excluded := append $.Values.config.exclude.namespaces $.Release.Namespace | uniq | sortAlpha }}
namespaceSelector:
  {{- /* The config reads an unquoted `true` or `1` as text, and the API server does not. */}}
  {{- with $narrower.matchLabels }}
  matchLabels:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ toString $value | quote }}
    {{- end }}
  {{- end }}
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $excluded }}}
    {{- range $narrower.matchExpressions }}
    - {key: {{ quote .key }}, operator: {{ .operator }}{{ with .values }}, values: {{ toStrings . | toJson }}{{ end }}}
    {{- end }}
{{- end }}

{{/* Takes (list NAME USERS GROUPS). A JSON list is also a CEL list, so names stay text whatever they hold. */}}
{{- define "holdfast.notFrom" -}}
{{- $terms := list -}}
{{- with index . 1 }}{{ $terms = append $terms (printf "!(request.userInfo.username in %s)" (toJson .)) }}{{ end -}}
{{- with index . 2 }}{{ $terms = append $terms (printf "!(has(request.userInfo.groups) && request.userInfo.groups.exists(g, g in %s))" (toJson .)) }}{{ end -}}
- name: {{ first . }}
  expression: {{ join " && " $terms | default "true" | quote }}
{{- end }}

{{/* Holdfast's own writes must not wait for Holdfast, and clean-up must not wait for anyone. */}}
{{- define "holdfast.notSelfOrCleanUp" -}}
{{- $self := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "holdfast.name" .) -}}
{{- $cleaners := list "system:kube-scheduler" -}}
{{- range list "generic-garbage-collector" "pod-garbage-collector" "namespace-controller" "node-controller" -}}
  {{- $cleaners = append $cleaners (print "system:serviceaccount:kube-system:" .) -}}
{{- end -}}
{{ include "holdfast.notFrom" (list "not-holdfast" (list $self) list) }}
{{ include "holdfast.notFrom" (list "not-clean-up" $cleaners (list "system:nodes")) }}
{{- end }}

{{- define "holdfast.notExempt" -}}
{{ include "holdfast.notFrom" (list "not-exempt" .Values.config.exempt.users .Values.config.exempt.groups) }}
{{- end }}

{{/*
Takes a rule's controllers. Where all controllers share one user, its deletions of this rule's pods are
clean-up or a workload controller's, and both pass.
*/}}
{{- define "holdfast.notControllers" -}}
{{ include "holdfast.notFrom" (list "not-a-controller" (append . "system:kube-controller-manager" | uniq) list) }}
{{- end }}

{{/* The rest of an entry for the DELETE of a pod. It ends with the match conditions, so that more can follow. */}}
{{- define "holdfast.podDeletion" -}}
sideEffects: NoneOnDryRun
rules:
  - {operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
matchConditions:
  - name: not-terminating
    expression: "!has(oldObject.metadata.deletionTimestamp)"
  - name: not-finished
    expression: "!(has(oldObject.status) && has(oldObject.status.phase) && oldObject.status.phase in ['Succeeded', 'Failed'])"
  - name: not-a-mirror
    expression: "!(has(oldObject.metadata.annotations) && 'kubernetes.io/config.mirror' in oldObject.metadata.annotations)"
  {{- include "holdfast.notSelfOrCleanUp" . | nindent 2 }}
  {{- include "holdfast.notExempt" . | nindent 2 }}
{{- end }}

{{/* The rest of an entry for DaemonSets. It ends with the match conditions, so that more can follow. */}}
{{- define "holdfast.daemonSetWrite" -}}
sideEffects: None
reinvocationPolicy: IfNeeded
rules:
  - operations: [CREATE, UPDATE]
    apiGroups: [apps, apps.kruise.io]
    apiVersions: ["*"]
    resources: [daemonsets]
    scope: Namespaced
matchConditions:
  {{- /* The garbage collector ends a foreground deletion with an update. */}}
  - name: not-terminating
    expression: "!has(object.metadata.deletionTimestamp)"
  {{- /* One that has opted out is sent only while there is something to take off it. */}}
  - name: not-opted-out
    expression: >-
      object.metadata.?labels[?'holdfast.dev/pre-delete'].orValue('') != 'disabled' ||
      [object, oldObject].exists(o, o != null && o.metadata.?annotations[?'holdfast.dev/pre-delete-effective'].hasValue())
  {{- include "holdfast.notSelfOrCleanUp" . | nindent 2 }}
{{- end }}

{{/* The metadata of both webhook configurations. */}}
{{- define "holdfast.webhookMetadata" -}}
{{- $annotations := .Values.webhook.annotations | default dict | deepCopy -}}
{{- if eq .Values.tls.mode "cert-manager" -}}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "holdfast.name" .)) -}}
{{- end -}}
{{ include "holdfast.metadata" (dict "root" . "clusterScoped" true "annotations" $annotations) }}
{{- end }}
