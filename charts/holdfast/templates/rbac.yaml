{{- $name := include "holdfast.name" . }}
apiVersion: v1
kind: ServiceAccount
{{ include "holdfast.metadata" (dict "root" . "annotations" .Values.serviceAccount.annotations) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "holdfast.metadata" (dict "root" . "clusterScoped" true) }}
rules:
  # The facts that rules decide on.
  - apiGroups: [""]
    resources: [nodes, namespaces, pods]
    verbs: [get, list, watch]
  - apiGroups: [apps, apps.kruise.io]
    resources: [daemonsets]
    verbs: [get, list, watch]
  # Labels, holds, readiness gates and injected fields. A disabled rule needs these to undo its work.
  - apiGroups: [""]
    resources: [pods, pods/status]
    verbs: [patch]
  - apiGroups: [apps, apps.kruise.io]
    resources: [daemonsets]
    verbs: [patch]
  # Removing a pod after its hook, and dry runs of that. When hooks are turned off, a pod that has been told to drain
  # may still have to go. And where owner references are enforced, handing a pod back takes the right to delete it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Telling whether a pod that has left its ReplicaSet can go back to it, whatever the config has become since.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list]
  {{- with include "holdfast.otherWorkloads" . | fromJsonArray }}
  # The same for the other kinds in preDelete.kinds.
  - apiGroups: [apps]
    resources: {{ toJson . }}
    verbs: [get, list, watch, patch]
  {{- end }}
  # Events on the objects concerned.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Keeping its own webhook configurations: the caBundle, the secret path and the list of guarded namespaces.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [{{ quote $name }}, {{ print $name "-effects" | quote }}]
    verbs: [get, list, watch, patch]
  {{- with (include "holdfast.rules" . | fromYaml).rbac }}
  # What the enabled rules need. Their partials in templates/rules say why.
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "holdfast.metadata" (dict "root" .) }}
rules:
  # Leader election. RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $name }}]
    verbs: [get, update]
  {{- if include "holdfast.makesMarkers" . }}
  # Making markers. Deleting them is among the rights of preDelete.
  - apiGroups: [""]
    resources: [podtemplates]
    resourceNames: [{{ print $name "-marker" | quote }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  {{- end }}
  {{- if eq .Values.tls.mode "self" }}
  # The CA that the replicas share.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ print $name "-ca" | quote }}]
    verbs: [get, list, watch, update]
  {{- end }}
{{- include "holdfast.bindings" (dict "root" .) }}
