# Prometheus alert rules for Grete's jobs. operations.md says more about each diagnosis.
groups:
  - name: grete
    rules:
      - alert: GreteJobInTrouble
        expr: grete_trouble{diagnosis=~"stalled|crash-loop|no-room|restoring|taking-over|falling-behind"}
        for: 5m
        annotations:
          summary: "{{ $labels.grete_job }}: {{ $labels.diagnosis }}"
          cure: "`grete status {{ $labels.grete_job }}` has the facts, and what to do."
      - alert: GreteJobUnhealthy
        expr: grete_healthy == 0
        for: 15m
        annotations:
          summary: "{{ $labels.grete_job }} has not been healthy for 15 minutes"
      - alert: GreteJobGone
        expr: max by (grete_job) (max_over_time(grete_healthy[1h])) unless max by (grete_job) (grete_healthy)
        for: 5m
        annotations:
          summary: "{{ $labels.grete_job }} has ended, or its AM cannot be scraped"

      - alert: GreteSystemUnreachable
        expr: grete_trouble{diagnosis="system-unreachable"}
        for: 2m
        annotations:
          summary: "{{ $labels.grete_job }} is waiting for Kafka, HDFS or another system"
          cure: Mend the servers that `grete status` names, or the network to them. The job loses nothing.
      - alert: GreteServiceAway
        expr: grete_trouble{diagnosis="service-away"}
        for: 2m
        annotations:
          summary: "{{ $labels.grete_job }} is waiting for a service that it calls"
          cure: Mend the service, or the network to it. The job loses nothing.
      - alert: GreteTransactionHangs
        expr: grete_trouble{diagnosis="hanging-transaction"}
        for: 1m
        annotations:
          summary: "A transaction that does not end hides records from {{ $labels.grete_job }}"
          cure: Start the job that wrote it again, which ends it as it was decided. An `abort` by hand can lose committed records.
      - alert: GreteThrottled
        expr: grete_trouble{diagnosis="throttled"}
        for: 10m
        annotations:
          summary: "A broker is throttling {{ $labels.grete_job }}"
          cure: Raise the job's quota on the brokers.
      - alert: GreteUnfinishedFile
        expr: grete_trouble{diagnosis="unfinished-file"}
        for: 10m
        annotations:
          summary: "{{ $labels.grete_job }} waits for the rest of a file"
          cure: Put the whole file in its place, or move it away.
      - alert: GreteNothingCommits
        expr: grete_trouble{diagnosis="no-commits"}
        for: 1m
        annotations:
          summary: "{{ $labels.grete_job }} has work, and commits nothing"
          cure: See the log of the container that `grete status` names.
      - alert: GreteTimeHeldBack
        expr: grete_trouble{diagnosis="time-held-back"}
        for: 5m
        annotations:
          summary: "A silent partition holds back the event time of {{ $labels.grete_job }}"
          cure: See to the writer of the partition that `grete status` names, or set task.watermark.idle.ms.

      # These diagnoses may pass between two scrapes, so the counts are watched too.
      - alert: GreteRecordsSkipped
        expr: >-
          max by (grete_job) (grete_trouble{diagnosis="records-skipped"}
          or increase((grete_records_skipped_total - grete_records_dead_lettered_total)[10m:15s]) > 0)
        annotations:
          summary: "{{ $labels.grete_job }} is skipping bad records"
          cure: Set streams.ID.on.error to dead-letter to keep them, and mend the source or the job.
      - alert: GreteRecordsDeadLettered
        expr: >-
          max by (grete_job) (grete_trouble{diagnosis="records-dead-lettered"}
          or increase(grete_records_dead_lettered_total[10m]) > 0)
        annotations:
          summary: "{{ $labels.grete_job }} is setting bad records aside"
          cure: See why with `grete dead-letters`, and mend the source or the job.
      - alert: GreteRecordsLate
        expr: >-
          max by (grete_job) (grete_trouble{diagnosis="records-late"}
          or increase(grete_records_late_total[10m]) > 0)
        annotations:
          summary: "Records come too late for {{ $labels.grete_job }}"
          cure: Look at their times with `grete dead-letters`, and allow that much lateness. A rewind mends closed windows.
      - alert: GreteContainerFailed
        expr: >-
          max by (grete_job) (grete_trouble{diagnosis="container-failed"}
          or increase(grete_container_failures_total[5m]) > 0)
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.grete_job }} has lost a container"
          cure: It is replaced by itself. `grete status` has the cause.
      - alert: GreteContainersFailing
        expr: increase(grete_container_failures_total[30m]) >= 3
        annotations:
          summary: "{{ $labels.grete_job }} keeps losing containers"
