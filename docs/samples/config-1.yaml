defaults:
  cluster: prod
  max_tasks: 50
services:
  - service: orders-worker
    queue: [orders, orders-urgent]
    max_wait: 30s
    percentile: 99
    service_time: 4s
    startup_time: 45s
    forecast: true
    concurrency: 4
    min_tasks: 2
    max_tasks: 100
    scale_in_guard: in_flight
    schedules:
      - cron: "30 11 * * MON-FRI"
        duration: 2h
        time_zone: Europe/Berlin
        min_tasks: 20
        max_tasks: 80
  - service: thumbnails
    queue: https://sqs.us-east-1.amazonaws.com/123456789012/thumbnails
    policy: backlog
    backlog_per_task: 100
    scale_out_cooldown: 1m
    scale_in_cooldown: 10m
    dry_run: true
  - service: invoices
    queue: arn:aws:sqs:us-east-1:123456789012:invoices.fifo
    policy: threshold
    scale_out_above: 200
    scale_in_below: 10
    step: 2
    paused: false
groups:
  - group: ecs-hosts
    hook: headroom-drain
    ecs_cluster: prod
    ignore_tasks: [log-agent]
    dry_run: false
  - group: render-hosts
    hook: headroom-drain
    pid_file: /run/render.pid
    process: render-frame
    signal: USR1
    signal_pid_file: /run/render-supervisor.pid
    grace: 2m
    deadline: 12h
    on_deadline: abandon
