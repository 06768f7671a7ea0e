# Unit tests for promtool. `charts/check` renders rules.yaml, with the default lifetimes.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy release with passing faults is quiet
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast", pod="a"}'
        values: 1x30
      - series: 'up{job="holdfast", namespace="holdfast", pod="b"}'
        values: 0x30
      - series: 'holdfast_leader{job="holdfast", namespace="holdfast", pod="a"}'
        values: 1x30
      - series: 'holdfast_leader{job="holdfast", namespace="holdfast", pod="c"}'
        values: 0x30
      - series: 'holdfast_certificate_expiry_timestamp_seconds{job="holdfast", namespace="holdfast", certificate="leaf"}'
        values: 864000x30
      - series: 'holdfast_certificate_expiry_timestamp_seconds{job="holdfast", namespace="holdfast", certificate="ca"}'
        values: 10512000x30
      - series: 'holdfast_certificate_errors_total{job="holdfast", namespace="holdfast"}'
        values: 0x10 3x20
      - series: 'holdfast_cache_last_contact_timestamp_seconds{job="holdfast", namespace="holdfast"}'
        values: 0+60x30
      - series: 'holdfast_holds_overdue{job="holdfast", namespace="holdfast"}'
        values: 0x28 1 1
      - series: 'holdfast_reviews_total{job="holdfast", namespace="holdfast", verdict="refused"}'
        values: 0+100x30
      - series: 'holdfast_reviews_total{job="holdfast", namespace="holdfast", verdict="error"}'
        values: 0+1x30
      - series: 'holdfast_api_requests_total{job="holdfast", namespace="holdfast", outcome="conflict"}'
        values: 0+100x30
      - series: 'holdfast_config_last_reload_successful{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_findings_total{job="holdfast", namespace="holdfast", code="PodHeld"}'
        values: 0+5x30
      - series: 'holdfast_findings_total{job="holdfast", namespace="holdfast", code="HookSkipped"}'
        values: 0x30
      - series: 'holdfast_hook_timeouts_total{job="holdfast", namespace="holdfast"}'
        values: 4x25 0x5
      - series: 'holdfast_review_proofs_total{job="holdfast", namespace="holdfast", pod="a", proof="absent"}'
        values: 0+10x30
      - series: 'holdfast_review_proofs_total{job="holdfast", namespace="holdfast", pod="c", proof="present"}'
        values: 0+10x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: every replica is down
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 0x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastDown"}', value: 1}

  - name: nobody leads
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_leader{job="holdfast", namespace="holdfast", pod="a"}'
        values: 0x30
      - series: 'holdfast_leader{job="holdfast", namespace="holdfast", pod="b"}'
        values: 0x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastNoLeader"}', value: 1}

  - name: renewal of the leaf and of the CA is overdue
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_certificate_expiry_timestamp_seconds{job="holdfast", namespace="holdfast", certificate="leaf"}'
        values: 400000x30
      - series: 'holdfast_certificate_expiry_timestamp_seconds{job="holdfast", namespace="holdfast", certificate="ca"}'
        values: 5000000x30
      - series: 'holdfast_certificate_errors_total{job="holdfast", namespace="holdfast"}'
        values: 0+6x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastCertificateExpiring"}', value: 2}
          - {labels: '{alertname="HoldfastCertificateErrors"}', value: 1}

  - name: the secret path is lost
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_review_proofs_total{job="holdfast", namespace="holdfast", proof="absent"}'
        values: 0+1x30
      - series: 'holdfast_review_proofs_total{job="holdfast", namespace="holdfast", proof="present"}'
        values: 0+1x10 10x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastUnprovenReviews"}', value: 1}

  - name: one feed has stalled
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_cache_last_contact_timestamp_seconds{job="holdfast", namespace="holdfast", feed="pods"}'
        values: 0+60x30
      - series: 'holdfast_cache_last_contact_timestamp_seconds{job="holdfast", namespace="holdfast", feed="nodes"}'
        values: 600x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastCacheStale"}', value: 1}

  - name: two replicas report the same overdue hold
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_holds_overdue{job="holdfast", namespace="holdfast", pod="a"}'
        values: 1x30
      - series: 'holdfast_holds_overdue{job="holdfast", namespace="holdfast", pod="b"}'
        values: 1x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastHoldOverdue"}', value: 1}

  - name: a tenth of reviews and of API calls fail
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_reviews_total{job="holdfast", namespace="holdfast", verdict="admitted"}'
        values: 0+90x30
      - series: 'holdfast_reviews_total{job="holdfast", namespace="holdfast", verdict="error"}'
        values: 0+10x30
      - series: 'holdfast_api_requests_total{job="holdfast", namespace="holdfast", outcome="ok"}'
        values: 0+90x30
      - series: 'holdfast_api_requests_total{job="holdfast", namespace="holdfast", outcome="error"}'
        values: 0+10x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastReviewErrors"}', value: 1}
          - {labels: '{alertname="HoldfastAPIErrors"}', value: 1}

  - name: the config is rejected
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_config_last_reload_successful{job="holdfast", namespace="holdfast"}'
        values: 0x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HoldfastConfigRejected"}', value: 1}

  - name: one hook is skipped
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_findings_total{job="holdfast", namespace="holdfast", code="HookSkipped"}'
        values: 0x10 1x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="HoldfastHookSkipped"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: two replicas each fail to record a hold
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_findings_total{job="holdfast", namespace="holdfast", code="HoldNotRecorded", pod="a"}'
        values: 0x10 1x20
      - series: 'holdfast_findings_total{job="holdfast", namespace="holdfast", code="HoldNotRecorded", pod="b"}'
        values: 0x10 1x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="HoldfastHoldNotRecorded"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: one hook times out
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_hook_timeouts_total{job="holdfast", namespace="holdfast"}'
        values: 0x10 1x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="HoldfastHookTimeouts"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: one request is admitted unchecked
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x30
      - series: 'holdfast_admitted_unchecked_total{job="holdfast", namespace="holdfast", subject="Pod"}'
        values: 0x10 1x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="HoldfastAdmittedUnchecked"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: a new replica has reported a skipped hook before its first scrape
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x20
      - series: 'holdfast_findings_total{job="holdfast", namespace="holdfast", code="HookSkipped"}'
        values: 1x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="HoldfastHookSkipped"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []

  - name: one node after another is blocked for three minutes
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x15
      - series: 'holdfast_drains_blocked_total{job="holdfast", namespace="holdfast"}'
        values: 0+12x15
      - series: 'holdfast_drain_blocked_seconds{job="holdfast", namespace="holdfast"}'
        values: 0+60x3 0+60x3 0+60x3 0+60x3
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []

  - name: a drain is blocked for twenty minutes
    interval: 1m
    input_series:
      - series: 'up{job="holdfast", namespace="holdfast"}'
        values: 1x40
      - series: 'holdfast_drain_blocked_seconds{job="holdfast", namespace="holdfast"}'
        values: 0+60x20 0x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="HoldfastDrainBlocked"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: []
