{{- define "holdfast.rule.preDelete" -}}
{{- $webhook := .root.Values.webhook -}}
{{- $kinds := without (include "holdfast.kinds" .root | fromJsonArray) "Pod" -}}
{{- $hooksPods := has "Pod" (include "holdfast.kinds" .root | fromJsonArray) -}}
{{- $allWorkloads := list "DaemonSet" "Deployment" "StatefulSet" -}}
{{- $others := include "holdfast.otherWorkloads" .root | fromJsonArray -}}
{{- $makesMarkers := and .enforced (has "DaemonSet" $kinds) -}}
{{- $drains := include "holdfast.drainSettings" .root | fromJson -}}
guardsEvictions: true

validating:
  {{- if $makesMarkers }}
  - {{- include "holdfast.entry" (list . "/validate" "markers" (merge (dict "ownNamespaceOnly" true) $drains)) | nindent 4 }}
    sideEffects: NoneOnDryRun
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], scope: Namespaced}
    matchConditions:
      - name: of-a-marker
        expression: {{ printf "request.name.startsWith('%s')" (include "holdfast.markerPrefix" .root) | quote }}
      {{- include "holdfast.notSelfOrCleanUp" .root | nindent 6 }}
      {{- include "holdfast.notExempt" .root | nindent 6 }}
  {{- end }}
  - {{- include "holdfast.entry" (list . "/validate" "hooked-pods" (merge (dict "failurePolicy" "Ignore") $webhook.hookedPods)) | nindent 4 }}
    {{- if .enforced }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/hooked, operator: In, values: ["true", "false"]}
    {{- end }}
    {{- include "holdfast.podDeletion" .root | nindent 4 }}
      {{- if .enforced }}
      # A pod whose hook is skipped, or that Kruise may now delete, is sent only to have its grace period shortened.
      - name: has-a-hook-or-its-pre-stop
        expression: >-
          oldObject.metadata.labels['holdfast.dev/hooked'] == 'true' ||
          oldObject.metadata.?annotations[?'holdfast.dev/pre-stop'].hasValue()
      {{- else }}
      # No pod is labelled, so the preview has to go by the owner, or by the pod's own opt-in.
      - name: of-a-workload
        expression: >-
          {{ include "holdfast.isOwnedBy" (list "oldObject" $kinds) }}
          {{- if $hooksPods }} || oldObject.metadata.?labels[?'holdfast.dev/pre-delete'].hasValue(){{ end }}
      {{- end }}

  {{- $failsByDefault := eq $webhook.hookedPods.failurePolicy "Fail" }}
  {{- $someProfileFails := false }}
  {{- range .config.profiles }}
    {{- $someProfileFails = or $someProfileFails (eq (dig "failurePolicy" "" (. | default dict) | toString) "Fail") }}
  {{- end }}
  {{- if and .enforced (or $failsByDefault $someProfileFails) }}
  # The hooked pods that stay while Holdfast is down. A pod has the label only if its profile names a policy.
  - {{- include "holdfast.entry" (list . "/validate" "hooked-pods" (merge (dict "failurePolicy" "Fail") $webhook.hookedPods)) | nindent 4 }}
    objectSelector:
      matchLabels: {holdfast.dev/hooked: "true"}
      matchExpressions:
        {{- if $failsByDefault }}
        - {key: holdfast.dev/failure-policy, operator: NotIn, values: [Ignore]}
        {{- else }}
        - {key: holdfast.dev/failure-policy, operator: In, values: [Fail]}
        {{- end }}
    {{- include "holdfast.podDeletion" .root | nindent 4 }}
      # Holdfast may need the replacement of a network plug-in in order to start.
      - name: not-node-critical
        expression: >-
          oldObject.metadata.?labels[?'holdfast.dev/failure-policy'].orValue('') == 'Fail' ||
          {{ include "holdfast.isNotNodeCritical" "oldObject" }}
      # Where all controllers share one user, the request itself shows clean-up: the namespace controller deletes
      # collections, the garbage collector names a propagation policy, and taint eviction sets a condition first.
      - name: not-shared-clean-up
        expression: >-
          request.userInfo.username != 'system:kube-controller-manager' ||
          has(request.name) && request.name != '' && !has(request.options.propagationPolicy) &&
          !oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && c.status == 'True')
      {{- if $hooksPods }}
      # Holdfast would let these pass, and a refusal would make the controller pick another pod.
      - name: not-an-unknown-workloads-own
        expression: >-
          !(request.userInfo.username in {{ toJson .root.Values.config.protect.controllers }}) ||
          oldObject.metadata.?annotations[?'holdfast.dev/replica-set'].hasValue() ||
          {{ include "holdfast.isOwnedBy" (list "oldObject" $allWorkloads) }}
      {{- end }}
  {{- end }}

mutating:
  {{- if has "DaemonSet" $kinds }}
  - {{- include "holdfast.entry" (list . "/mutate" "daemonsets" $webhook.daemonSets) | nindent 4 }}
    {{- if ne .config.scope "all" }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/pre-delete, operator: Exists}
    {{- end }}
    {{- include "holdfast.workloadWrite" (list .root "apps, apps.kruise.io" (list "daemonsets")) | nindent 4 }}

  {{- if ne .config.scope "all" }}
  {{- $optedIn := dict "matchExpressions" (list
        (dict "key" "holdfast.dev/pre-delete" "operator" "Exists")
        (dict "key" "holdfast.dev/pre-delete" "operator" "NotIn" "values" (list "disabled"))) }}
  - {{- include "holdfast.entry" (list . "/mutate" "daemonsets-by-namespace" $webhook.daemonSets $optedIn) | nindent 4 }}
    {{- include "holdfast.workloadWrite" (list .root "apps, apps.kruise.io" (list "daemonsets")) | nindent 4 }}
      # A selector matches on the old or the new object, so with one both entries would see a label come or go.
      - name: not-labelled
        expression: "![object, oldObject].exists(o, o != null && o.metadata.?labels[?'holdfast.dev/pre-delete'].hasValue())"
  {{- end }}
  {{- end }}

  {{- if $others }}
  - {{- include "holdfast.entry" (list . "/mutate" "workloads" $webhook.daemonSets) | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/pre-delete, operator: Exists}
    {{- include "holdfast.workloadWrite" (list .root "apps" $others) | nindent 4 }}
      # It copies annotations to its ReplicaSets, and writes the revision back.
      {{- include "holdfast.notFrom" (list "not-its-controller" (list "system:serviceaccount:kube-system:deployment-controller") list) | nindent 6 }}
  {{- end }}

  {{- if $makesMarkers }}
  - {{- include "holdfast.entry" (list . "/mutate" "node-drains" $drains) | nindent 4 }}
    sideEffects: NoneOnDryRun
    reinvocationPolicy: Never
    rules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [nodes], scope: Cluster}
    matchConditions:
      - name: goes-out-of-service
        expression: >-
          {{ include "holdfast.isOutOfService" "object" }} && !{{ include "holdfast.isOutOfService" "oldObject" }}
      {{- if eq (include "holdfast.mode" (list (dig "nodeRelease" "mode" "enforce" .root.Values.config) (dig "mode" "enforce" .root.Values.config))) "enforce" }}
      # The entry node-release sends those to the same route.
      - name: has-no-release-at
        expression: "!object.metadata.?annotations[?'holdfast.dev/release-at'].hasValue()"
      {{- end }}
  {{- end }}

  {{- if and $others .enforced }}
  # A pod does not show whether its workload has opted in, so an outage must not stop any.
  - {{- include "holdfast.entry" (list . "/mutate" "workload-pods" (merge (dict "failurePolicy" "Ignore") $webhook.daemonSetPods)) | nindent 4 }}
    sideEffects: None
    # A later webhook may add a load balancer's readiness gate, or the container that the hook calls.
    reinvocationPolicy: IfNeeded
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    matchConditions:
      - name: of-a-workload
        expression: {{ include "holdfast.isOwnedBy" (list "object" (without $kinds "DaemonSet")) | quote }}
      {{- include "holdfast.notSelfOrCleanUp" .root | nindent 6 }}
  {{- end }}

  {{- if .enforced }}
  - {{- include "holdfast.entry" (list . "/mutate" "daemonset-pods" $webhook.daemonSetPods) | nindent 4 }}
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    matchConditions:
      # A copy of a hooked pod, such as `kubectl debug` makes, has a gate that nothing would open.
      - name: of-a-daemonset-or-gated
        expression: >-
          {{ include "holdfast.isOwnedBy" (list "object" (without $kinds "Deployment" "StatefulSet")) }} ||
          object.spec.?readinessGates.orValue([]).exists(g, g.?conditionType.orValue('') == 'holdfast.dev/in-service') &&
          !({{ include "holdfast.isOwnedBy" (list "object" (without $kinds "DaemonSet")) }})
      {{- include "holdfast.notSelfOrCleanUp" .root | nindent 6 }}
      {{- if eq $webhook.daemonSetPods.failurePolicy "Fail" }}
      # Holdfast cannot start on a node whose network plug-in is waiting for Holdfast.
      - name: not-node-critical
        expression: {{ include "holdfast.isNotNodeCritical" "object" | quote }}
      {{- end }}
  {{- end }}

  {{- if and $hooksPods .enforced }}
  # It comes last, so that the entry above does not take the gate that this one adds for a copy's.
  - {{- include "holdfast.entry" (list . "/mutate" "labelled-pods" (merge (dict "failurePolicy" "Ignore") $webhook.daemonSetPods)) | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/pre-delete, operator: Exists}
        - {key: holdfast.dev/pre-delete, operator: NotIn, values: [disabled]}
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    matchConditions:
      - name: of-no-known-workload
        expression: {{ printf "!(%s)" (include "holdfast.isOwnedBy" (list "object" $allWorkloads)) | quote }}
      {{- include "holdfast.notSelfOrCleanUp" .root | nindent 6 }}
  {{- end }}

rbac:
  # Telling whether a pod is a Service's last ready endpoint.
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  {{- if .enforced }}
  # So that no hook starts for an eviction that would be refused.
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # Telling whether a rollout has outdated a pod.
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch]}
  # Telling which pods went during an outage, and whether an autoscaler is adding a node for a replacement.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [list]}
  {{- end }}
  {{- if has "Deployment" $kinds }}
  # Counting a ReplicaSet's surplus, and telling whether a replacement could mount a pod's claims.
  - {apiGroups: [apps], resources: [replicasets], verbs: [watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  {{- end }}
{{- end }}

{{/* Takes the name of a pod in CEL. */}}
{{- define "holdfast.isNotNodeCritical" -}}
!{{ . }}.spec.?hostNetwork.orValue(false) && {{ . }}.spec.?priorityClassName.orValue('') != 'system-node-critical'
{{- end }}

{{/* Takes (list POD KINDS), with the name of a pod in CEL. */}}
{{- define "holdfast.isOwnedBy" -}}
{{- $terms := list -}}
{{- $conditions := dict
      "DaemonSet" "o.?kind.orValue('') == 'DaemonSet' && o.?apiVersion.orValue('').matches('^apps([.]kruise[.]io)?/')"
      "StatefulSet" "o.?kind.orValue('') == 'StatefulSet' && o.?apiVersion.orValue('') == 'apps/v1'"
      "Deployment" (printf "o.?kind.orValue('') == 'ReplicaSet' && %s.metadata.?labels[?'pod-template-hash'].hasValue()" (first .)) -}}
{{- range last . }}{{ $terms = append $terms (get $conditions .) }}{{ end -}}
{{ first . }}.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && ({{ join " || " $terms | default "false" }}))
{{- end }}

{{/* The rest of an entry for workloads. Takes (list $ GROUPS RESOURCES), and ends with the match conditions. */}}
{{- define "holdfast.workloadWrite" -}}
sideEffects: None
reinvocationPolicy: IfNeeded
rules:
  - operations: [CREATE, UPDATE]
    apiGroups: [{{ index . 1 }}]
    apiVersions: ["*"]
    resources: {{ last . | toJson }}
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
  {{- include "holdfast.notSelfOrCleanUp" (first .) | nindent 2 }}
{{- end }}
