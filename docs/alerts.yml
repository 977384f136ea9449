# Prometheus alert rules for Grete's jobs. operations.md has the cure for each.
groups:
  - name: grete
    rules:
      - alert: GreteJobInTrouble
        expr: grete_trouble == 1
        for: 5m
        annotations:
          summary: "{{ $labels.grete_job }}: {{ $labels.diagnosis }}"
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
      - alert: GreteContainersFailing
        expr: increase(grete_container_failures_total[30m]) >= 3
        annotations:
          summary: "{{ $labels.grete_job }} keeps losing containers"
      - alert: GreteRecordsSkipped
        expr: increase(grete_records_skipped_total[10m]) > 0
        annotations:
          summary: "{{ $labels.grete_job }} is skipping bad records"
