{{- if .Values.monitoring.prometheusRule.enabled }}
{{- $job := printf "job=%q, namespace=%q" (include "holdfast.name" .) .Release.Namespace }}
{{- $runbook := .Values.monitoring.prometheusRule.runbookUrl }}
{{- /* Renewal is due with a third of a lifetime left, so a sixth means that it has failed. */}}
{{- $left := dict "leaf" 604800 "ca" 604800 }}
{{- if ne .Values.tls.mode "secret" }}
  {{- $ca := include "holdfast.seconds" .Values.tls.caValidity }}
  {{- $left = dict "leaf" (div (min $ca (include "holdfast.seconds" .Values.tls.certValidity)) 6) "ca" (div $ca 6) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "holdfast.metadata" (dict "root" . "labels" .Values.monitoring.prometheusRule.labels) }}
spec:
  groups:
    - name: holdfast
      rules:
        - alert: HoldfastDown
          expr: absent(up{ {{- $job -}} } == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica answers, so prepull jobs fail, guarded pods cannot be removed, and no hook runs.
            runbook_url: {{ print $runbook "#holdfastdown" | quote }}
        - alert: HoldfastNoLeader
          expr: max by (namespace, job) (holdfast_leader{ {{- $job -}} }) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica holds the Lease, so hooks do not run and held pods stay held.
            runbook_url: {{ print $runbook "#holdfastnoleader" | quote }}
        - alert: HoldfastCertificateExpiring
          expr: >-
            holdfast_certificate_expiry_timestamp_seconds{ {{- $job }}, certificate="leaf"} - time() < {{ $left.leaf }}
            or holdfast_certificate_expiry_timestamp_seconds{ {{- $job }}, certificate="ca"} - time() < {{ $left.ca }}
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A certificate is overdue for renewal. Once it expires, every review fails.
            runbook_url: {{ print $runbook "#holdfastcertificateexpiring" | quote }}
        - alert: HoldfastCertificateErrors
          expr: increase(holdfast_certificate_errors_total{ {{- $job -}} }[10m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A replica keeps failing to load, store or publish a certificate or the secret path. Its log says why.
            runbook_url: {{ print $runbook "#holdfastcertificateerrors" | quote }}
        {{- /* Each call that a Fail entry makes with no proof has a twin with proof. */}}
        - alert: HoldfastUnprovenReviews
          expr: >-
            sum by (namespace, job) (increase(holdfast_review_proofs_total{ {{- $job }}, proof="absent"}[10m]))
            > 2 * sum by (namespace, job) (increase(holdfast_review_proofs_total{ {{- $job }}, proof="present"}[10m]))
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Reviews arrive without the secret path, so removals are refused and their hooks do not start.
            runbook_url: {{ print $runbook "#holdfastunprovenreviews" | quote }}
        - alert: HoldfastCacheStale
          expr: time() - holdfast_cache_last_contact_timestamp_seconds{ {{- $job -}} } > 300
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A replica gets no updates from the API server, so its cache is out of date.
            runbook_url: {{ print $runbook "#holdfastcachestale" | quote }}
        - alert: HoldfastHoldOverdue
          expr: max by (namespace, job) (holdfast_holds_overdue{ {{- $job -}} }) > 0
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: A pod is held past its deadline. `holdfast status -A` says which, and what it waits for.
            runbook_url: {{ print $runbook "#holdfastholdoverdue" | quote }}
        {{- /* A new replica reports an outage's losses before it is first scraped. */}}
        {{- $skipped := printf `holdfast_findings_total{%s, code="HookSkipped"}` $job }}
        - alert: HoldfastHookSkipped
          expr: >-
            sum by (namespace, job) (({{ $skipped }} unless {{ $skipped }} offset 10m) or increase({{ $skipped }}[10m])) > 0
          labels: {severity: warning}
          annotations:
            summary: A pod was removed before its preDelete hook had run. An Event on its workload says why.
            runbook_url: {{ print $runbook "#holdfasthookskipped" | quote }}
        - alert: HoldfastHoldNotRecorded
          expr: >-
            sum by (namespace, job) (increase(holdfast_findings_total{ {{- $job }}, code="HoldNotRecorded"}[10m])) > 0
          labels: {severity: warning}
          annotations:
            summary: The API server refuses to let Holdfast update pods, so their hooks cannot run.
            runbook_url: {{ print $runbook "#holdfastholdnotrecorded" | quote }}
        - alert: HoldfastHookTimeouts
          expr: >-
            sum by (namespace, job) (increase(holdfast_hook_timeouts_total{ {{- $job -}} }[10m])) > 0
          labels: {severity: warning}
          annotations:
            summary: A preDelete hook reached its deadline. The Event on its pod names the step.
            runbook_url: {{ print $runbook "#holdfasthooktimeouts" | quote }}
        - alert: HoldfastDrainBlocked
          expr: >-
            max by (namespace, job) (holdfast_drain_blocked_seconds{ {{- $job -}} }) >= 600
          labels: {severity: warning}
          annotations:
            summary: A protected pod keeps blocking a node's drain. The Event DrainBlocked on the node names it.
            runbook_url: {{ print $runbook "#holdfastdrainblocked" | quote }}
        - alert: HoldfastAdmittedUnchecked
          expr: >-
            sum by (namespace, job) (increase(holdfast_admitted_unchecked_total{ {{- $job -}} }[10m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Holdfast admitted a request that it could not check.
            runbook_url: {{ print $runbook "#holdfastadmittedunchecked" | quote }}
        - alert: HoldfastReviewErrors
          expr: >-
            sum by (namespace, job) (rate(holdfast_reviews_total{ {{- $job }}, verdict="error"}[5m]))
            / sum by (namespace, job) (rate(holdfast_reviews_total{ {{- $job -}} }[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: More than 5% of reviews end in an error.
            runbook_url: {{ print $runbook "#holdfastreviewerrors" | quote }}
        - alert: HoldfastAPIErrors
          expr: >-
            sum by (namespace, job) (rate(holdfast_api_requests_total{ {{- $job }}, outcome="error"}[5m]))
            / sum by (namespace, job) (rate(holdfast_api_requests_total{ {{- $job -}} }[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: More than 5% of Holdfast's calls to the API server fail.
            runbook_url: {{ print $runbook "#holdfastapierrors" | quote }}
        - alert: HoldfastConfigRejected
          expr: holdfast_config_last_reload_successful{ {{- $job -}} } == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A replica runs on its last good config, and would not start on the current one. Its log says why.
            runbook_url: {{ print $runbook "#holdfastconfigrejected" | quote }}
{{- end }}
