# Prometheus rules for yarn-sysfs. They expect the daemons in a scrape job named yarn-sysfs.
groups:
  - name: yarn-sysfs
    rules:
      - alert: YarnSysfsDown
        expr: up{job="yarn-sysfs"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the token"
      - alert: YarnSysfsServiceDown
        expr: yarn_sysfs_service_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} is down on {{ $labels.instance }}"
      - alert: YarnSysfsStateDiskFailing
        expr: yarn_sysfs_state_disk_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The state disk of {{ $labels.instance }} takes no writes"
      - alert: YarnSysfsViewsStale
        expr: yarn_sysfs_stale_views > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Views on {{ $labels.instance }} are out of date{{ with $labels.waiting_for }}, and wait for {{ . }}{{ end }}"
      - alert: YarnSysfsServiceEditFailed
        expr: yarn_sysfs_service_error == 1 and yarn_sysfs_service_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} runs on {{ $labels.instance }}, but not as the manifest says"
      - alert: YarnSysfsServiceRestarting
        expr: increase(yarn_sysfs_service_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} keeps failing on {{ $labels.instance }}"
      - alert: YarnSysfsVersionsDiffer
        expr: count by (job, service) (count by (job, service, version) (yarn_sysfs_service_info)) > 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "The rollout of {{ $labels.service }} has not finished in a day"
      - alert: YarnSysfsSourceStale
        expr: yarn_sysfs_source_stale_seconds > 120
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no answer from {{ $labels.url }}"
      - alert: YarnSysfsCrashed
        expr: increase(yarn_sysfs_process_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.process }} on {{ $labels.instance }} crashed or hung, and was replaced"
      - alert: YarnSysfsPublishesFailing
        expr: increase(yarn_sysfs_publishes_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has failed to publish documents"
      - alert: YarnSysfsLeftDrained
        expr: yarn_sysfs_draining == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has taken no containers for 6 hours"
      - alert: YarnSysfsProblem
        expr: yarn_sysfs_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has problems; see yarn-sysfs cluster status"
