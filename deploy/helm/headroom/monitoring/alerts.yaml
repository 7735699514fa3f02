# Prometheus rules for headroom-operator. Each adds up or takes the maximum over the operator's pods, since the Lease moves.
groups:
  - name: headroom
    rules:
      - alert: HeadroomNoLeader
        expr: absent(headroom_leader == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No operator has held the Lease for five minutes, so counts stand still.

      - alert: HeadroomNoTick
        expr: time() - max by (namespace, name) (headroom_last_tick_timestamp_seconds) > 300
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} has had no tick for five minutes, so its count stands still."

      - alert: HeadroomNotReady
        expr: max by (namespace, name) (headroom_ready) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} has not been ready for five minutes. kubectl describe says why."

      - alert: HeadroomLateQueue
        expr: max by (namespace, name) (headroom_longest_wait_seconds - headroom_max_wait_seconds) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Messages of {{ $labels.namespace }}/{{ $labels.name }} have waited longer than promised for five minutes."

      - alert: HeadroomPromiseBroken
        # A few late messages on a quiet queue are chance, so at least five must be late.
        # Where no message was counted as done, the share is unknown.
        expr: |
          sum by (namespace, name) (increase(headroom_late_messages_total[1h])) >= 5
          and
          sum by (namespace, name) (increase(headroom_late_messages_total[1h]))
            > (sum by (namespace, name) (increase(headroom_done_messages_total[1h])) > 0)
              * (1 - max by (namespace, name) (headroom_promised_ratio))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "In the last hour, more messages of {{ $labels.namespace }}/{{ $labels.name }} were late than its promise allows."

      - alert: HeadroomPodsNotStarting
        # A count that keeps rising is always ahead of its pods, so they are compared with its recent minimum.
        expr: |
          max by (namespace, name) (headroom_ready_replicas)
            < min by (namespace, name) (min_over_time(headroom_desired_replicas[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} has lacked ready pods for over ten minutes. kubectl describe says why."
