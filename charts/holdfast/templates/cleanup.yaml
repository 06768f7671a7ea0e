{{- /* These exist only during an uninstall, so the replicas never hold the right to delete their own webhooks. */}}
{{- if .Values.cleanup.enabled }}
{{- $name := include "holdfast.name" . }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $meta := dict "root" . "component" "cleanup" "suffix" "-cleanup" "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook) }}
apiVersion: v1
kind: ServiceAccount
{{ include "holdfast.metadata" $meta }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "holdfast.metadata" (set (omit $meta "clusterScoped") "clusterScoped" true) }}
rules:
  # First, so that nothing new is held or injected.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [{{ quote $name }}, {{ print $name "-effects" | quote }}]
    verbs: [delete]
  # Waiting for the replicas to go, then taking Holdfast's marks off workloads. Delete is for markers, and is also
  # what some clusters ask of whoever hands a pod back to its ReplicaSet.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [apps, apps.kruise.io]
    resources: [daemonsets]
    verbs: [get, list, patch]
  # Naming the hooks that it cuts short.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Telling whether a rollout still wants a pod gone.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list]
  # The same, and taking the clocks of protect.maxBlock off nodes.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  # Telling which profiles a pod may use.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # Whatever preDelete.kinds says now, since it may have said more.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "holdfast.metadata" $meta }}
rules:
  # The profiles, which say what a pod's own exec.cancel may be.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
  # Stopping the replicas, which would put the marks back.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ quote $name }}]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [{{ quote $name }}]
    verbs: [patch]
  # Telling the leader to start no new hook. Then deleting what the replicas made, which Helm does not know of.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $name }}]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ print $name "-ca" | quote }}]
    verbs: [delete]
{{- include "holdfast.bindings" $meta }}
---
apiVersion: batch/v1
kind: Job
{{- /* Helm 3.18 and later then print the Job's output. Without this, Helm says only that the Job failed. */}}
{{- $printed := dict "helm.sh/hook-output-log-policy" "hook-failed,hook-succeeded" }}
{{ include "holdfast.metadata" (set (omit $meta "annotations") "annotations" (merge $printed $hook)) }}
spec:
  backoffLimit: 3
  # Exit code 1 says that hooks are unfinished. Another try would only repeat the wait.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {containerName: cleanup, operator: In, values: [1]}
  template:
    {{- include "holdfast.podMetadata" (list . "cleanup") | nindent 4 }}
    spec:
      serviceAccountName: {{ print $name "-cleanup" | quote }}
      restartPolicy: Never
      {{- include "holdfast.pod" . | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "holdfast.container" . | nindent 10 }}
          args:
            - cleanup
            - --call-pods
            - --wait={{ .Values.cleanup.wait | default "2m" }}
            {{- if .Values.cleanup.force }}
            - --force
            {{- end }}
            - --namespace={{ .Release.Namespace }}
            - --name={{ $name }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
{{- end }}
