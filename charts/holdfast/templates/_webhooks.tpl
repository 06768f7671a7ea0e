{{/*
The head of one webhook entry. Takes (list RULE PATH NAME SETTINGS), and optionally a label selector that narrows
its namespaces. RULE is the dict that a rule's partial is given, and SETTINGS is a section of `webhook`.
If SETTINGS has `everywhere: true`, the entry covers excluded namespaces too, but not Holdfast's own.
With `ownNamespaceOnly: true` it covers just that one.
*/}}
{{- define "holdfast.entry" -}}
{{- $rule := index . 0 -}}
{{- $path := index . 1 -}}
{{- $settings := index . 3 -}}
{{- $narrower := slice . 4 | first | default dict -}}
{{- $ := $rule.root -}}
name: {{ index . 2 }}.holdfast.dev
admissionReviewVersions: [v1]
{{- /* No caBundle: whoever renders it would fight its owner over it at every upgrade. */}}
clientConfig:
  {{- if $.Values.webhook.url }}
  url: {{ print (trimSuffix "/" $.Values.webhook.url) $path | quote }}
  {{- else }}
  service:
    name: {{ include "holdfast.name" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
    path: {{ $path }}
    port: 443
  {{- end }}
{{- /* A rule that would refuse nothing must not refuse everything while Holdfast is down. */}}
failurePolicy: {{ ternary $settings.failurePolicy "Ignore" $rule.enforced }}
timeoutSeconds: {{ $settings.timeoutSeconds }}
matchPolicy: Equivalent
{{- $excluded := ternary $.Values.config.exclude.namespaces list (not $settings.everywhere) }}
{{- $excluded = append $excluded $.Release.Namespace | uniq | sortAlpha }}
namespaceSelector:
  {{- /* The config reads an unquoted `true` or `1` as text, and the API server does not. */}}
  {{- with $narrower.matchLabels }}
  matchLabels:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ include "holdfast.text" $value | quote }}
    {{- end }}
  {{- end }}
  matchExpressions:
    {{- if $settings.ownNamespaceOnly }}
    - {key: kubernetes.io/metadata.name, operator: In, values: [{{ quote $.Release.Namespace }}]}
    {{- else }}
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $excluded }}}
    {{- end }}
    {{- range $narrower.matchExpressions }}
    - key: {{ quote .key }}
      operator: {{ .operator }}
      {{- with .values }}
      values: [{{ range . }}{{ include "holdfast.text" . | quote }}, {{ end }}]
      {{- end }}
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
{{- range list "cronjob-controller" "device-taint-eviction-controller" "generic-garbage-collector" "kube-scheduler"
      "namespace-controller" "node-controller" "persistent-volume-binder" "pod-garbage-collector"
      "yurt-manager-node-life-cycle-controller" -}}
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
  # A second scheduler can run as any user, but it marks its victim before it deletes it.
  - name: not-marked-for-clean-up
    expression: >-
      !oldObject.?status.?conditions.orValue([]).exists(c, c.?type.orValue('') == 'DisruptionTarget' &&
      c.?status.orValue('') == 'True' && c.?reason.orValue('') in
      ['PreemptionByScheduler', 'DeletionByTaintManager', 'DeletionByDeviceTaintManager', 'DeletionByPodGC'])
  {{- include "holdfast.notSelfOrCleanUp" . | nindent 2 }}
  {{- include "holdfast.notExempt" . | nindent 2 }}
{{- end }}

{{/* The entry for evictions. An objectSelector would be tested on the Eviction, which has none of its pod's labels. */}}
{{- define "holdfast.evictions" -}}
{{- $settings := .root.Values.webhook.evictions -}}
{{- $policy := ternary "Fail" "Ignore" (eq $settings.failurePolicy "Fail") -}}
{{ include "holdfast.entry" (list . "/validate" "evictions" (merge (dict "failurePolicy" $policy) $settings)) }}
sideEffects: NoneOnDryRun
rules:
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], scope: Namespaced}
matchConditions:
  {{- include "holdfast.notSelfOrCleanUp" .root | nindent 2 }}
  {{- include "holdfast.notExempt" .root | nindent 2 }}
{{- end }}

{{/*
The same entry, failing closed in the namespaces that have a guarded pod. Holdfast writes its namespaceSelector and
its rules, and with no rules it matches nothing. The chart owns the rest, so Helm can remove it while Holdfast is down.
*/}}
{{- define "holdfast.guardedEvictions" -}}
{{- $entry := omit (include "holdfast.evictions" . | fromYaml) "namespaceSelector" "rules" -}}
{{- merge (dict "name" "guarded-evictions.holdfast.dev" "failurePolicy" "Fail") $entry | toYaml -}}
{{- end }}

{{/* The entry for the dry run of `helm test`. It fails closed, so that the API server says why a call has failed. */}}
{{- define "holdfast.testEntry" -}}
{{- $settings := dict "failurePolicy" "Fail" "timeoutSeconds" 5 "ownNamespaceOnly" true -}}
{{- $account := printf "system:serviceaccount:%s:%s-test" .Release.Namespace (include "holdfast.name" .) -}}
{{ include "holdfast.entry" (list (dict "root" . "enforced" true) "/test" "test" $settings) }}
sideEffects: None
rules:
  - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
matchConditions:
  - name: from-helm-test
    expression: {{ printf "request.userInfo.username == %s" (toJson $account) | quote }}
{{- end }}

{{/* The settings of the entries that take part in a drain, as JSON. A drain has to end with Holdfast down. */}}
{{- define "holdfast.drainSettings" -}}
{{- dict "failurePolicy" "Ignore" "timeoutSeconds" ((.Values.webhook.drains | default dict).timeoutSeconds | default 5) | toJson -}}
{{- end }}

{{/* Takes the name of a node in CEL. */}}
{{- define "holdfast.isOutOfService" -}}
({{ . }}.?spec.?unschedulable.orValue(false) || {{ . }}.?spec.?taints.orValue([]).exists(t, t.?key.orValue('') in ['karpenter.sh/disrupted', 'ToBeDeletedByClusterAutoscaler']))
{{- end }}
