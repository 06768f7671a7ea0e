{{- $config := .Values.config }}
{{- $webhook := .Values.webhook }}
{{- $on := dict }}
{{- $enforced := dict }}
{{- range list "prepull" "protect" "preDelete" "workflows" "nodeLabels" }}
  {{- $_ := set $on . (include "holdfast.enabled" (get $config .)) }}
  {{- $_ := set $enforced . (include "holdfast.enforced" (get $config .)) }}
{{- end }}
{{- if values $on | compact }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "holdfast.webhookMetadata" . }}
webhooks:
  {{- if $on.prepull }}
  - {{ include "holdfast.entry" (dict "root" $ "path" "/validate" "name" "prepull" "settings" $webhook.prepull "enforced" $enforced.prepull) | indent 4 | trim }}
    sideEffects: None
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [operations.kubeedge.io]
        apiVersions: ["*"]
        resources: [imageprepulljobs, nodeupgradejobs, configupdatejobs]
        scope: Cluster
      - operations: [CREATE, UPDATE]
        apiGroups: [apps.kruise.io]
        apiVersions: ["*"]
        resources: [imagepulljobs, imagelistpulljobs]
        scope: Namespaced
    matchConditions:
      {{- /* Finalizers and labels can change while Holdfast is down. */}}
      - name: spec-changes
        expression: "request.operation == 'CREATE' || object.?spec != oldObject.?spec"
  {{- end }}

  {{- if $on.protect }}
  - {{ include "holdfast.entry" (dict "root" $ "path" "/validate" "name" "protected-pods" "settings" $webhook.protectedPods "enforced" $enforced.protect "namespaces" $config.protect.namespaceSelector) | indent 4 | trim }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/protect, operator: Exists}
        - {key: holdfast.dev/protect, operator: NotIn, values: ["false"]}
    {{- include "holdfast.podDeletion" . | nindent 4 }}
      {{- include "holdfast.notControllers" $config.protect.controllers | nindent 6 }}
  {{- end }}

  {{- if $on.preDelete }}
  - {{ include "holdfast.entry" (dict "root" $ "path" "/validate" "name" "hooked-pods" "settings" $webhook.hookedPods "enforced" $enforced.preDelete) | indent 4 | trim }}
    objectSelector:
      matchLabels: {holdfast.dev/hooked: "true"}
    {{- include "holdfast.podDeletion" . | nindent 4 }}
      {{- if eq $webhook.hookedPods.failurePolicy "Fail" }}
      {{- /*
      Where all controllers share one user, the request itself shows clean-up: the namespace controller deletes
      collections, the garbage collector names a propagation policy, and taint eviction sets a condition first.
      */}}
      - name: not-shared-clean-up
        expression: >-
          request.userInfo.username != 'system:kube-controller-manager' ||
          has(request.name) && request.name != '' && !has(request.options.propagationPolicy) &&
          !oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && c.status == 'True')
      {{- end }}
  {{- end }}

  {{- if $on.workflows }}
  {{- /* A selector cannot say "or", so each kind of pod has an entry. */}}
  {{- range $name := list "workflow-agents" "workflow-exit-handlers" }}
  - {{ include "holdfast.entry" (dict "root" $ "path" "/validate" "name" $name "settings" $webhook.workflowPods "enforced" $enforced.workflows) | indent 4 | trim }}
    objectSelector:
      matchExpressions:
        {{- if eq $name "workflow-agents" }}
        - {key: workflows.argoproj.io/component, operator: In, values: [agent]}
        {{- else }}
        - {key: workflows.argoproj.io/on-exit, operator: Exists}
        - {key: workflows.argoproj.io/component, operator: NotIn, values: [agent]}
        {{- end }}
        - {key: holdfast.dev/protect, operator: NotIn, values: ["false"]}
    {{- include "holdfast.podDeletion" $ | nindent 4 }}
      {{- include "holdfast.notControllers" $config.workflows.controllers | nindent 6 }}
  {{- end }}
  {{- end }}

  {{- if or $on.protect $on.preDelete $on.workflows }}
  {{- /* An objectSelector would be tested on the Eviction, which has none of its pod's labels. */}}
  - {{ include "holdfast.entry" (dict "root" $ "path" "/validate" "name" "evictions" "settings" $webhook.evictions "enforced" (or $enforced.protect $enforced.preDelete $enforced.workflows)) | indent 4 | trim }}
    sideEffects: NoneOnDryRun
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], scope: Namespaced}
    matchConditions:
      {{- include "holdfast.notSelfOrCleanUp" . | nindent 6 }}
      {{- include "holdfast.notExempt" . | nindent 6 }}
  {{- end }}

  {{- if $on.nodeLabels }}
  - {{ include "holdfast.entry" (dict "root" $ "path" "/validate" "name" "node-labels" "settings" $webhook.nodeLabels "enforced" $enforced.nodeLabels) | indent 4 | trim }}
    sideEffects: NoneOnDryRun
    rules:
      {{- /* A status update can change labels too. */}}
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], scope: Cluster}
    matchConditions:
      - name: labels-change
        expression: "object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})"
      {{- include "holdfast.notExempt" . | nindent 6 }}
      {{- if eq $webhook.nodeLabels.failurePolicy "Fail" }}
      {{- /* These label a node as it joins, and Holdfast may need that node in order to start. */}}
      {{- include "holdfast.notFrom" (list "not-the-control-plane" (list "system:kube-controller-manager" "system:cloud-controller-manager") (list "system:nodes" "system:serviceaccounts:kube-system")) | nindent 6 }}
      {{- end }}
  {{- end }}
{{- end }}
