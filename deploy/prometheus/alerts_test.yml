# Run by deploy/check, with `promtool test rules`.
rule_files:
  - alerts.yml

tests:
  - name: a restart is quiet, and an outage fires
    interval: 1m
    input_series:
      - series: 'up{job="jobwire", instance="a:9432"}'
        values: 1 0 1 1 0x10
    alert_rule_test:
      - eval_time: 1m
        alertname: JobwireDown
        exp_alerts: []
      - eval_time: 5m
        alertname: JobwireDown
        exp_alerts: []
      - eval_time: 7m
        alertname: JobwireDown
        exp_alerts:
          - exp_labels: { job: jobwire, instance: "a:9432", severity: critical }
            exp_annotations: { summary: 'jobwire cannot be scraped at a:9432' }

  - name: a missing scrape job fires
    interval: 1m
    alert_rule_test:
      - eval_time: 3m
        alertname: JobwireDown
        exp_alerts:
          - exp_labels: { job: jobwire, severity: critical }
            exp_annotations: { summary: 'jobwire cannot be scraped' }

  - name: old jobs fire unless their queue is paused
    interval: 1m
    input_series:
      - series: 'jobwire_oldest_ready_seconds{job="jobwire", instance="a:9432", database="jobs", queue="stalled"}'
        values: 0+60x30
      - series: 'jobwire_queue_paused{job="jobwire", instance="a:9432", database="jobs", queue="stalled"}'
        values: 0x30
      - series: 'jobwire_oldest_ready_seconds{job="jobwire", instance="a:9432", database="jobs", queue="paused"}'
        values: 0+60x30
      - series: 'jobwire_queue_paused{job="jobwire", instance="a:9432", database="jobs", queue="paused"}'
        values: 1x30
      - series: 'jobwire_oldest_ready_seconds{job="jobwire", instance="a:9432", database="jobs", queue="healthy"}'
        values: 5x30
      - series: 'jobwire_queue_paused{job="jobwire", instance="a:9432", database="jobs", queue="healthy"}'
        values: 0x30
    alert_rule_test:
      - eval_time: 12m
        alertname: JobwireQueueBehind
        exp_alerts: []
      - eval_time: 20m
        alertname: JobwireQueueBehind
        exp_alerts:
          - exp_labels: { job: jobwire, instance: "a:9432", severity: warning, database: jobs, queue: stalled }
            exp_annotations: { summary: 'A ready job in jobs/stalled has waited 20m 0s' }

  - name: a death fires, even in a new queue, and earlier deaths do not
    interval: 1m
    input_series:
      - series: 'up{job="jobwire", instance="a:9432"}'
        values: 1x60
      - series: 'jobwire_dead_total{job="jobwire", instance="a:9432", database="jobs", queue="old"}'
        values: 3x19 4x40
      - series: 'jobwire_dead_total{job="jobwire", instance="a:9432", database="jobs", queue="new"}'
        values: _x20 1x40
      - series: 'jobwire_dead_total{job="jobwire", instance="a:9432", database="jobs", queue="healthy"}'
        values: _x20 0x40
    alert_rule_test:
      - eval_time: 10m
        alertname: JobwireJobsDying
        exp_alerts: []
      - eval_time: 25m
        alertname: JobwireJobsDying
        exp_alerts:
          - exp_labels: { job: jobwire, instance: "a:9432", severity: warning, database: jobs, queue: old }
            exp_annotations: { summary: 'Jobs in jobs/old have died in the last 15 minutes' }
          - exp_labels: { job: jobwire, instance: "a:9432", severity: warning, database: jobs, queue: new }
            exp_annotations: { summary: 'Jobs in jobs/new have died in the last 15 minutes' }
      - eval_time: 40m
        alertname: JobwireJobsDying
        exp_alerts: []

  - name: a high share of failures fires, and a low share or a trickle does not
    interval: 1m
    input_series:
      - series: 'jobwire_failed_total{job="jobwire", instance="a:9432", database="jobs", queue="broken"}'
        values: 0+25x30
      - series: 'jobwire_completed_total{job="jobwire", instance="a:9432", database="jobs", queue="broken"}'
        values: 0+75x30
      - series: 'jobwire_failed_total{job="jobwire", instance="a:9432", database="jobs", queue="busy"}'
        values: 0+25x30
      - series: 'jobwire_completed_total{job="jobwire", instance="a:9432", database="jobs", queue="busy"}'
        values: 0+1000x30
      - series: 'jobwire_failed_total{job="jobwire", instance="a:9432", database="jobs", queue="quiet"}'
        values: 0x14 1x15
      - series: 'jobwire_completed_total{job="jobwire", instance="a:9432", database="jobs", queue="quiet"}'
        values: 0x30
    alert_rule_test:
      - eval_time: 5m
        alertname: JobwireFailureRatioHigh
        exp_alerts: []
      - eval_time: 25m
        alertname: JobwireFailureRatioHigh
        exp_alerts:
          - exp_labels: { job: jobwire, instance: "a:9432", severity: warning, database: jobs, queue: broken }
            exp_annotations: { summary: '25% of the attempts in jobs/broken fail' }

  - name: under a tenth of the disk to spare fires
    interval: 1m
    input_series:
      - series: 'jobwire_disk_bytes{job="jobwire", instance="a:9432"}'
        values: 107374182400x20
      - series: 'jobwire_disk_spare_bytes{job="jobwire", instance="a:9432"}'
        values: 21474836480x9 5368709120x10
    alert_rule_test:
      - eval_time: 9m
        alertname: JobwireDiskNearReserve
        exp_alerts: []
      - eval_time: 15m
        alertname: JobwireDiskNearReserve
        exp_alerts:
          - exp_labels: { job: jobwire, instance: "a:9432", severity: critical }
            exp_annotations: { summary: 'a:9432 will refuse new jobs after 5GiB more' }

  - name: slow syncs fire, and rare ones do not
    interval: 1m
    input_series:
      - series: 'jobwire_sync_seconds_bucket{job="jobwire", instance="a:9432", le="0.25"}'
        values: 0+900x30
      - series: 'jobwire_sync_seconds_bucket{job="jobwire", instance="a:9432", le="0.5"}'
        values: 0+1000x30
      - series: 'jobwire_sync_seconds_bucket{job="jobwire", instance="a:9432", le="+Inf"}'
        values: 0+1000x30
      - series: 'jobwire_sync_seconds_bucket{job="jobwire", instance="b:9432", le="0.25"}'
        values: 0+999x30
      - series: 'jobwire_sync_seconds_bucket{job="jobwire", instance="b:9432", le="0.5"}'
        values: 0+1000x30
      - series: 'jobwire_sync_seconds_bucket{job="jobwire", instance="b:9432", le="+Inf"}'
        values: 0+1000x30
    alert_rule_test:
      - eval_time: 5m
        alertname: JobwireSyncsSlow
        exp_alerts: []
      - eval_time: 20m
        alertname: JobwireSyncsSlow
        exp_alerts:
          - exp_labels: { job: jobwire, instance: "a:9432", severity: warning }
            exp_annotations: { summary: 'Over 1% of the syncs on a:9432 take more than 250 ms' }

  - name: connections near the limit fire
    interval: 1m
    input_series:
      - series: 'jobwire_max_connections{job="jobwire", instance="a:9432"}'
        values: 100x20
      - series: 'jobwire_connections{job="jobwire", instance="a:9432"}'
        values: 50x9 90x10
    alert_rule_test:
      - eval_time: 9m
        alertname: JobwireConnectionsNearLimit
        exp_alerts: []
      - eval_time: 16m
        alertname: JobwireConnectionsNearLimit
        exp_alerts:
          - exp_labels: { job: jobwire, instance: "a:9432", severity: warning }
            exp_annotations: { summary: 'a:9432 uses 90% of its connections' }

  - name: a silent node and a lost leader fire, and an election does not
    interval: 1m
    input_series:
      - series: 'jobwire_cluster_answering{job="jobwire", instance="a:9432", node="2"}'
        values: 1 0 1 0x10
      - series: 'jobwire_cluster_role{job="jobwire", instance="a:9432", node="2", role="follower"}'
        values: 1x13
      - series: 'jobwire_cluster_role{job="jobwire", instance="a:9432", node="1", role="leader"}'
        values: 1 stale 1 1 stale
    alert_rule_test:
      - eval_time: 2m
        alertname: JobwireNodeSilent
        exp_alerts: []
      - eval_time: 2m
        alertname: JobwireNoLeader
        exp_alerts: []
      - eval_time: 6m
        alertname: JobwireNodeSilent
        exp_alerts:
          - exp_labels: { job: jobwire, node: "2", severity: warning }
            exp_annotations: { summary: 'Node 2 does not answer its leader' }
      - eval_time: 6m
        alertname: JobwireNoLeader
        exp_alerts:
          - exp_labels: { job: jobwire, instance: "a:9432", severity: critical }
            exp_annotations: { summary: 'a:9432 knows of no leader' }

  - name: a node that has rolled back fires for an hour
    interval: 1m
    input_series:
      - series: 'jobwire_cluster_rollback_timestamp_seconds{job="jobwire", instance="a:9432", node="2"}'
        values: 0x4 290x70
    alert_rule_test:
      - eval_time: 4m
        alertname: JobwireNodeRolledBack
        exp_alerts: []
      - eval_time: 6m
        alertname: JobwireNodeRolledBack
        exp_alerts:
          - exp_labels: { job: jobwire, node: "2", severity: warning }
            exp_annotations: { summary: 'Node 2 was started from an older copy of its directory' }
      - eval_time: 70m
        alertname: JobwireNodeRolledBack
        exp_alerts: []
