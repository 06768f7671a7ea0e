{{- /* Holdfast makes a pod from this on each node whose drain has to wait. docs/drains.md says why it has this shape. */}}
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
        {{- include "holdfast.image" . | nindent 8 }}
        args: [marker]
        {{- with .Values.securityContext }}
        securityContext: {{ toJson . }}
        {{- end }}
{{- end }}
