# docs/operations.md says what to do about each alert. The scrape job must be named "jobwire".
groups:
  - name: jobwire
    rules:
      - alert: JobwireDown
        expr: up{job="jobwire"} == 0 or absent(up{job="jobwire"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'jobwire cannot be scraped{{ with $labels.instance }} at {{ . }}{{ end }}'

      - alert: JobwireNodeSilent
        expr: max by (job, node) (jobwire_cluster_answering) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'Node {{ $labels.node }} does not answer its leader'

      - alert: JobwireNoLeader
        expr: count by (job, instance) (jobwire_cluster_role) unless on (job, instance) jobwire_cluster_role{role="leader"}
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.instance }} knows of no leader'

      # A node mostly catches up between two scrapes, so this goes by when it was found.
      - alert: JobwireNodeRolledBack
        expr: time() - max by (job, node) (jobwire_cluster_rollback_timestamp_seconds > 0) < 3600
        labels:
          severity: warning
        annotations:
          summary: 'Node {{ $labels.node }} was started from an older copy of its directory'

      - alert: JobwireQueueBehind
        expr: jobwire_oldest_ready_seconds > 600 and jobwire_queue_paused == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'A ready job in {{ $labels.database }}/{{ $labels.queue }} has waited {{ $value | humanizeDuration }}'

      # A queue's counters appear with its first activity, and increase() misses a series' first value.
      - alert: JobwireJobsDying
        expr: |
          increase(jobwire_dead_total[15m]) > 0
          or (
            jobwire_dead_total > 0 unless jobwire_dead_total offset 15m
            and on (job, instance) up offset 15m == 1
          )
        labels:
          severity: warning
        annotations:
          summary: 'Jobs in {{ $labels.database }}/{{ $labels.queue }} have died in the last 15 minutes'

      # The floor keeps one bad job in a quiet queue from firing this.
      - alert: JobwireFailureRatioHigh
        expr: |
          rate(jobwire_failed_total[10m])
            / (rate(jobwire_failed_total[10m]) + rate(jobwire_completed_total[10m])) > 0.1
          and increase(jobwire_failed_total[10m]) >= 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of the attempts in {{ $labels.database }}/{{ $labels.queue }} fail'

      - alert: JobwireDiskNearReserve
        expr: jobwire_disk_spare_bytes < 0.1 * jobwire_disk_bytes
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.instance }} will refuse new jobs after {{ $value | humanize1024 }}B more'

      - alert: JobwireSyncsSlow
        expr: histogram_quantile(0.99, rate(jobwire_sync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Over 1% of the syncs on {{ $labels.instance }} take more than 250 ms'

      - alert: JobwireConnectionsNearLimit
        expr: jobwire_connections / jobwire_max_connections > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its connections'
