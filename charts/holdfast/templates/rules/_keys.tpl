{{- define "holdfast.rule.keys" -}}
{{- $timeout := (.root.Values.webhook.keys | default dict).timeoutSeconds | default 2 -}}
{{- $settings := dict "failurePolicy" "Ignore" "timeoutSeconds" $timeout "everywhere" true -}}
{{- $controllers := concat .root.Values.config.protect.controllers .root.Values.config.workflows.controllers -}}
{{- range list "daemon-set" "deployment" "job" "replicaset" "replication" "statefulset" -}}
  {{- $controllers = append $controllers (printf "system:serviceaccount:kube-system:%s-controller" .) -}}
{{- end -}}
{{- /* What Holdfast writes itself, as CEL. It can be in anyone's request: a mutation, or a copy of a stored object. */ -}}
{{- $own := dict
      "labels" "request.kind.kind == 'Pod' && k in ['holdfast.dev/hooked', 'holdfast.dev/state', 'holdfast.dev/failure-policy', 'holdfast.dev/told-autoscalers']"
      "annotations" "k in ['holdfast.dev/hold', 'holdfast.dev/held-since', 'holdfast.dev/blocked-since', 'holdfast.dev/unblocked-at', 'holdfast.dev/cancel', 'holdfast.dev/pre-stop', 'holdfast.dev/restoring', 'holdfast.dev/replicas', 'holdfast.dev/deletion-cost', 'holdfast.dev/replica-set', 'holdfast.dev/pre-delete-effective', 'holdfast.dev/pre-delete-injected']" -}}
{{- $changes := list -}}
{{- range $path := list "metadata" "spec.template.metadata" "spec.jobTemplate.metadata" "spec.jobTemplate.spec.template.metadata" -}}
  {{- range $map, $isOwn := $own -}}
    {{- $field := printf ".%s.%s" $path $map | replace "." ".?" -}}
    {{- $isNew := printf "(oldObject == null || oldObject%s[?k] != object%s[?k])" $field $field -}}
    {{- $changes = append $changes
          (printf "object%s.orValue({}).exists(k, k.matches('(?i)holdfast.*/') && !(%s) && %s)" $field $isOwn $isNew) -}}
  {{- end -}}
{{- end -}}
validating:
  - {{- include "holdfast.entry" (list . "/keys" "keys" $settings) | nindent 4 }}
    sideEffects: None
    rules:
      {{- range $group, $resources := dict
            "" (list "namespaces" "nodes" "pods" "replicationcontrollers")
            "apps" (list "daemonsets" "deployments" "replicasets" "statefulsets")
            "apps.kruise.io" (list "advancedcronjobs" "clonesets" "daemonsets" "imagelistpulljobs" "imagepulljobs")
            "argoproj.io" (list "rollouts")
            "batch" (list "cronjobs" "jobs")
            "operations.kubeedge.io" (list "configupdatejobs" "imageprepulljobs" "nodeupgradejobs") }}
      - {operations: [CREATE, UPDATE], apiGroups: [{{ quote $group }}], apiVersions: ["*"], resources: {{ toJson $resources }}, scope: "*"}
      {{- end }}
    matchConditions:
      - name: adds-or-changes-a-key
        expression: {{ join " || " $changes | quote }}
      {{- include "holdfast.notSelfOrCleanUp" .root | nindent 6 }}
      {{- include "holdfast.notControllers" $controllers | nindent 6 }}
{{- end }}
