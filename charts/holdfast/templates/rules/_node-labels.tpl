{{- define "holdfast.rule.nodeLabels" -}}
{{- $settings := .root.Values.webhook.nodeLabels -}}
validating:
  - {{- include "holdfast.entry" (list . "/validate" "node-labels" $settings) | nindent 4 }}
    sideEffects: NoneOnDryRun
    rules:
      # A status update can change labels too.
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], scope: Cluster}
    matchConditions:
      - name: labels-change
        expression: "object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})"
      {{- include "holdfast.notExempt" .root | nindent 6 }}
      {{- if eq $settings.failurePolicy "Fail" }}
      # These label a node as it joins, and Holdfast may need that node in order to start.
      {{- $users := list "system:kube-controller-manager" "system:cloud-controller-manager" }}
      {{- $groups := list "system:nodes" "system:serviceaccounts:kube-system" }}
      {{- include "holdfast.notFrom" (list "not-the-control-plane" $users $groups) | nindent 6 }}
      {{- end }}
{{- end }}
