{{- $name := include "holdfast.name" . }}
{{- $config := .Values.config }}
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
  # Events on the objects concerned.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- if include "holdfast.publishesCA" . }}
  # Keeping the caBundle of its own webhook configurations.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [{{ quote $name }}]
    verbs: [get, list, watch, patch]
  {{- end }}
  {{- if include "holdfast.enabled" $config.prepull }}
  # prepull: finding the unfinished jobs that name a node which has gone.
  - apiGroups: [operations.kubeedge.io]
    resources: [imageprepulljobs, nodeupgradejobs, configupdatejobs]
    verbs: [list]
  - apiGroups: [apps.kruise.io]
    resources: [imagepulljobs, imagelistpulljobs]
    verbs: [list]
  {{- end }}
  {{- if or (include "holdfast.enforced" $config.preDelete) (include "holdfast.enforced" $config.orphans) }}
  # preDelete: deleting for the DaemonSet controller once a hook is done. orphans: deleting stuck pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- end }}
  {{- if include "holdfast.enabled" $config.preDelete }}
  # preDelete: telling whether a pod is a Service's last ready endpoint.
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  {{- end }}
  {{- if include "holdfast.enforced" $config.preDelete }}
  # preDelete: dry runs and budgets, so that no hook starts for an eviction that would be refused.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  # preDelete: telling whether a rollout has outdated a pod.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list]
  {{- end }}
  {{- if or (include "holdfast.enabled" $config.workflows) (include "holdfast.enabled" $config.orphans) }}
  # workflows, orphans: whether a pod's workflow still runs.
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get]
  {{- end }}
  {{- if include "holdfast.enabled" $config.workflows }}
  # workflows: whether an agent has unfinished tasks.
  - apiGroups: [argoproj.io]
    resources: [workflowtasksets]
    verbs: [get]
  {{- end }}
  {{- if include "holdfast.enabled" $config.orphans }}
  # orphans: whether a pod's claim is gone, and whether its StatefulSet would make another.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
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
