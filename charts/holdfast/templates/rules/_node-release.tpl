{{- define "holdfast.rule.nodeRelease" -}}
{{- $key := "metadata.?annotations[?'holdfast.dev/release-at']" -}}
mutating:
  - {{- include "holdfast.entry" (list . "/mutate" "node-release" (include "holdfast.drainSettings" .root | fromJson)) | nindent 4 }}
    sideEffects: NoneOnDryRun
    reinvocationPolicy: Never
    rules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [nodes], scope: Cluster}
    matchConditions:
      - name: has-release-at
        expression: "object.{{ $key }}.hasValue()"
      - name: it-or-the-nodes-service-changes
        expression: >-
          object.{{ $key }} != oldObject.{{ $key }} ||
          {{ include "holdfast.isOutOfService" "object" }} != {{ include "holdfast.isOutOfService" "oldObject" }}
{{- end }}
