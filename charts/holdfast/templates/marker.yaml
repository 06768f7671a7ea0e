{{- /*
Holdfast makes a pod from this on each node whose drain has to wait.

- The PodTemplate is its controller, and it has no volume: kubectl skips a DaemonSet's pod, and wants a flag for one with no controller.
- It has `nodeName` alone, only NoExecute tolerations and no priority class: Karpenter evicts no pod that tolerates its taint, and
  critical pods late.
- It has the cluster autoscaler's annotations, since any other new pod aborts a scale-down.
*/}}
{{- if include "holdfast.makesMarkers" . }}
{{- $metadata := (include "holdfast.podMetadata" (list . "marker") | fromYaml).metadata }}
{{- $own := dict
      "generateName" (include "holdfast.markerPrefix" .)
      "labels" (dict "holdfast.dev/marker" "true")
      "annotations" (dict "cluster-autoscaler.kubernetes.io/daemonset-pod" "true" "cluster-autoscaler.kubernetes.io/enable-ds-eviction" "true") }}
{{- /* Karpenter would never evict it. */}}
{{- $_ := unset ($metadata.annotations | default dict) "karpenter.sh/do-not-disrupt" }}
apiVersion: v1
kind: PodTemplate
{{ include "holdfast.metadata" (dict "root" . "component" "marker" "suffix" "-marker") }}
template:
  metadata:
    {{- merge $own $metadata | toYaml | nindent 4 }}
  spec:
    {{- include "holdfast.markerSpec" . | nindent 4 }}
---
# It runs nowhere. As the markers' second owner, it keeps them out of Karpenter's and the descheduler's plans.
apiVersion: apps/v1
kind: DaemonSet
{{ include "holdfast.metadata" (dict "root" . "component" "marker-owner" "suffix" "-marker") }}
spec:
  selector:
    matchLabels:
      {{- include "holdfast.selector" (list . "marker-owner") | nindent 6 }}
  template:
    {{- include "holdfast.podMetadata" (list . "marker-owner") | nindent 4 }}
    spec:
      nodeSelector: {holdfast.dev/never-set: "true"}
      {{- include "holdfast.markerSpec" . | nindent 6 }}
{{- end }}

{{- define "holdfast.markerSpec" -}}
automountServiceAccountToken: false
enableServiceLinks: false
# So that it goes at once, from a node that is not Ready too.
terminationGracePeriodSeconds: 0
tolerations:
  - {operator: Exists, effect: NoExecute}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .Values.podSecurityContext }}
securityContext: {{ toJson . }}
{{- end }}
containers:
  - name: marker
    {{- include "holdfast.image" . | nindent 4 }}
    args: [marker]
    # A quota admits only a pod that names them. With requests of zero it fits any node.
    resources:
      requests: {cpu: "0", memory: "0"}
      limits: {cpu: 100m, memory: 32Mi}
    {{- with .Values.securityContext }}
    securityContext: {{ toJson . }}
    {{- end }}
{{- end }}
