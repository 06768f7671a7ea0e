{{- define "holdfast.rule.prepull" -}}
validating:
  - {{- include "holdfast.entry" (list . "/validate" "prepull" .root.Values.webhook.prepull) | nindent 4 }}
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
        resources: [imagepulljobs, imagelistpulljobs, advancedcronjobs]
        scope: Namespaced
    matchConditions:
      # Finalizers and labels can change while Holdfast is down.
      - name: spec-changes
        expression: "request.operation == 'CREATE' || object.?spec != oldObject.?spec"
      # So can a schedule, and an AdvancedCronJob that pulls no images is never sent.
      - name: pull-template-changes
        expression: >-
          request.resource.resource != 'advancedcronjobs' ||
          (object.?spec.?template.?imageListPullJobTemplate.hasValue() &&
          (request.operation == 'CREATE' || object.?spec.?template != oldObject.?spec.?template))

rbac:
  # Finding the unfinished jobs that name a node which has gone.
  - {apiGroups: [operations.kubeedge.io], resources: [imageprepulljobs, nodeupgradejobs, configupdatejobs], verbs: [list]}
  - {apiGroups: [apps.kruise.io], resources: [imagepulljobs, imagelistpulljobs, advancedcronjobs], verbs: [list]}
{{- end }}
