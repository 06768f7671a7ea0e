{{- $preDelete := .Values.config.preDelete }}
{{- $webhook := .Values.webhook }}
{{- $enforced := include "holdfast.enforced" $preDelete }}
{{- if include "holdfast.enabled" $preDelete }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "holdfast.webhookMetadata" . }}
webhooks:
  - {{ include "holdfast.entry" (dict "root" $ "path" "/mutate" "name" "daemonsets" "settings" $webhook.daemonSets "enforced" $enforced) | indent 4 | trim }}
    {{- if ne $preDelete.scope "all" }}
    objectSelector:
      matchExpressions:
        - {key: holdfast.dev/pre-delete, operator: Exists}
    {{- end }}
    {{- include "holdfast.daemonSetWrite" . | nindent 4 }}

  {{- if ne $preDelete.scope "all" }}
  {{- $optedIn := dict "matchExpressions" (list
        (dict "key" "holdfast.dev/pre-delete" "operator" "Exists")
        (dict "key" "holdfast.dev/pre-delete" "operator" "NotIn" "values" (list "disabled"))) }}
  - {{ include "holdfast.entry" (dict "root" $ "path" "/mutate" "name" "daemonsets-by-namespace" "settings" $webhook.daemonSets "namespaces" $optedIn "enforced" $enforced) | indent 4 | trim }}
    {{- include "holdfast.daemonSetWrite" . | nindent 4 }}
      {{- /* A selector matches on the old or the new object, so with one both entries would see a label come or go. */}}
      - name: not-labelled
        expression: "![object, oldObject].exists(o, o != null && o.metadata.?labels[?'holdfast.dev/pre-delete'].hasValue())"
  {{- end }}

  {{- if $enforced }}
  - {{ include "holdfast.entry" (dict "root" $ "path" "/mutate" "name" "daemonset-pods" "settings" $webhook.daemonSetPods "enforced" $enforced) | indent 4 | trim }}
    sideEffects: None
    reinvocationPolicy: Never
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    matchConditions:
      - name: of-a-daemonset
        expression: >-
          object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) &&
          o.?kind.orValue('') == 'DaemonSet' && o.?apiVersion.orValue('').matches('^apps([.]kruise[.]io)?/'))
      {{- include "holdfast.notSelfOrCleanUp" . | nindent 6 }}
      {{- if eq $webhook.daemonSetPods.failurePolicy "Fail" }}
      {{- /* Holdfast cannot start on a node whose network plug-in is waiting for Holdfast. */}}
      - name: not-node-critical
        expression: "!object.spec.?hostNetwork.orValue(false) && object.spec.?priorityClassName.orValue('') != 'system-node-critical'"
      {{- end }}
  {{- end }}
{{- end }}
