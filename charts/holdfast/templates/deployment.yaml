{{- include "holdfast.validate" . }}
{{- $name := include "holdfast.name" . }}
{{- $selector := include "holdfast.selector" (list . "webhook") }}
{{- $tls := .Values.tls }}
{{- $clientCA := or $tls.clientCA.configMapName $tls.clientCA.secretName }}
apiVersion: apps/v1
kind: Deployment
{{ include "holdfast.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  strategy:
    type: RollingUpdate
    {{- if .Values.hostNetwork }}
    {{- /* A surge pod would wait for ever for a port that the old one holds. */}}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    {{- include "holdfast.podMetadata" (list . "webhook") | nindent 4 }}
    spec:
      serviceAccountName: {{ $name | quote }}
      {{- include "holdfast.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      dnsPolicy: {{ ternary "ClusterFirstWithHostNet" "ClusterFirst" .Values.hostNetwork }}
      {{- /* After the delay, the last review can take the API server's longest timeout of 30 s. */}}
      terminationGracePeriodSeconds: {{ include "holdfast.seconds" .Values.shutdownDelay | add 35 }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- /* Counting one revision at a time keeps the spread through a rollout. */}}
        {{- $own := dict "labelSelector" (dict "matchLabels" (fromYaml $selector)) "matchLabelKeys" (list "pod-template-hash") }}
        - {{ ternary . (merge dict . $own) (hasKey . "labelSelector") | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: holdfast
          {{- include "holdfast.container" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/holdfast/config/config.yaml
            - --listen=:{{ .Values.ports.webhook }}
            - --admin-listen=:{{ .Values.ports.admin }}
            - --namespace={{ .Release.Namespace }}
            - --name={{ $name }}
            - --shutdown-delay={{ .Values.shutdownDelay }}
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- if eq $tls.mode "self" }}
            - --ca-validity={{ $tls.caValidity }}
            - --cert-validity={{ $tls.certValidity }}
            {{- with .Values.webhook.url }}
            - {{ print "--tls-name=" (urlParse .).hostname | quote }}
            {{- end }}
            {{- else }}
            - --tls-cert=/etc/holdfast/tls/tls.crt
            - --tls-key=/etc/holdfast/tls/tls.key
            {{- if include "holdfast.publishesCA" . }}
            - --tls-ca=/etc/holdfast/tls/{{ $tls.secret.caKey }}
            {{- end }}
            {{- end }}
            {{- if $clientCA }}
            - --client-ca=/etc/holdfast/client-ca/{{ $tls.clientCA.key }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.ports.webhook }}, protocol: TCP}
            - {name: admin, containerPort: {{ .Values.ports.admin }}, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- /* Whole folders, because the kubelet never updates a subPath. */}}
          volumeMounts:
            - {name: config, mountPath: /etc/holdfast/config, readOnly: true}
            {{- if ne $tls.mode "self" }}
            - {name: tls, mountPath: /etc/holdfast/tls, readOnly: true}
            {{- end }}
            {{- if $clientCA }}
            - {name: client-ca, mountPath: /etc/holdfast/client-ca, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name | quote }}}
        {{- if ne $tls.mode "self" }}
        - name: tls
          secret: {secretName: {{ ternary $tls.secret.name (print $name "-tls") (eq $tls.mode "secret") | quote }}}
        {{- end }}
        {{- with $tls.clientCA.configMapName }}
        - name: client-ca
          configMap: {name: {{ quote . }}}
        {{- end }}
        {{- with $tls.clientCA.secretName }}
        - name: client-ca
          secret: {secretName: {{ quote . }}}
        {{- end }}
