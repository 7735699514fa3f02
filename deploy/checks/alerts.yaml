# Stories for `promtool test rules`. In each, a QueueScaler called `well` comes close to the alert and must not raise it.
rule_files: [../helm/headroom/monitoring/alerts.yaml]
tests:
  - name: the leader goes, and its standby does not take over
    interval: 1m
    input_series:
      - { series: 'headroom_leader{pod="a"}', values: 1+0x10 stale }
      - { series: 'headroom_leader{pod="b"}', values: 0+0x30 }
    alert_rule_test:
      - { eval_time: 14m, alertname: HeadroomNoLeader }
      - eval_time: 17m
        alertname: HeadroomNoLeader
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No operator has held the Lease for five minutes, so counts stand still." }

  - name: ticks end, or move to another pod
    interval: 1m
    input_series:
      - { series: 'headroom_last_tick_timestamp_seconds{namespace="shop",name="ill",pod="a"}', values: 60+0x10 }
      - { series: 'headroom_last_tick_timestamp_seconds{namespace="shop",name="well",pod="a"}', values: 60+0x10 }
      - { series: 'headroom_last_tick_timestamp_seconds{namespace="shop",name="well",pod="b"}', values: 0+60x10 }
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing",name!=""})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HeadroomNoTick",name="ill"}', value: 1 }]

  - name: a broker fails for long, or for two minutes
    interval: 1m
    input_series:
      - { series: 'headroom_ready{namespace="shop",name="ill"}', values: 0+0x10 }
      - { series: 'headroom_ready{namespace="shop",name="well"}', values: 1+0x7 0+0x2 }
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing",name!=""})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HeadroomNotReady",name="ill"}', value: 1 }]

  - name: the wait is above the promise, or at it
    interval: 1m
    input_series:
      - { series: 'headroom_longest_wait_seconds{namespace="shop",name="ill"}', values: 31+0x10 }
      - { series: 'headroom_max_wait_seconds{namespace="shop",name="ill"}', values: 30+0x10 }
      - { series: 'headroom_longest_wait_seconds{namespace="shop",name="well"}', values: 30+0x10 }
      - { series: 'headroom_max_wait_seconds{namespace="shop",name="well"}', values: 30+0x10 }
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing",name!=""})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HeadroomLateQueue",name="ill"}', value: 1 }]

  - name: 6% are late, or 4%, or one of the few on a quiet queue, or an unknown share
    interval: 1m
    input_series:
      - { series: 'headroom_late_messages_total{namespace="shop",name="ill"}', values: 0+6x60 }
      - { series: 'headroom_done_messages_total{namespace="shop",name="ill"}', values: 0+100x60 }
      - { series: 'headroom_promised_ratio{namespace="shop",name="ill"}', values: 0.95+0x60 }
      - { series: 'headroom_late_messages_total{namespace="shop",name="well"}', values: 0+4x60 }
      - { series: 'headroom_done_messages_total{namespace="shop",name="well"}', values: 0+100x60 }
      - { series: 'headroom_promised_ratio{namespace="shop",name="well"}', values: 0.95+0x60 }
      - { series: 'headroom_late_messages_total{namespace="uncounted",name="well"}', values: 0+1x60 }
      - { series: 'headroom_done_messages_total{namespace="uncounted",name="well"}', values: 0+0x60 }
      - { series: 'headroom_promised_ratio{namespace="uncounted",name="well"}', values: 0.95+0x60 }
      - { series: 'headroom_late_messages_total{namespace="quiet",name="well"}', values: 0+0x29 1+0x30 }
      - { series: 'headroom_done_messages_total{namespace="quiet",name="well"}', values: 0+0x29 2+0x30 }
      - { series: 'headroom_promised_ratio{namespace="quiet",name="well"}', values: 0.95+0x60 }
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing",name!=""})
        eval_time: 60m
        exp_samples: [{ labels: '{alertname="HeadroomPromiseBroken",name="ill"}', value: 1 }]

  - name: pods are stuck, or follow a rising count
    interval: 1m
    input_series:
      - { series: 'headroom_desired_replicas{namespace="shop",name="ill"}', values: 10+0x20 }
      - { series: 'headroom_ready_replicas{namespace="shop",name="ill"}', values: 8+0x20 }
      - { series: 'headroom_desired_replicas{namespace="shop",name="well"}', values: 2+1x20 }
      - { series: 'headroom_ready_replicas{namespace="shop",name="well"}', values: 0+1x20 }
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing",name!=""})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="HeadroomPodsNotStarting",name="ill"}', value: 1 }]
