# Written by `make generate`. Do not edit.
---
groups:
- name: berth
  rules:
  - alert: BerthDown
    expr: absent(up{job="berth"} == 1)
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: No berth replica answers. Workloads pass unchecked; new all-namespaces terms and cloud volumes are refused.
      runbook_url: docs/monitor.md#berthdown
  - alert: BerthCertificateExpiring
    expr: berth_certificate_expiry_timestamp_seconds - time() < 14 * 86400
    for: 1h
    labels:
      severity: warning
    annotations:
      summary: The serving certificate has not been renewed, and expires within 14 days.
      runbook_url: docs/monitor.md#berthcertificateexpiring
  - alert: BerthKeepsLastGood
    expr: increase(berth_reload_errors_total[15m]) > 0
    labels:
      severity: warning
    annotations:
      summary: A change of the {{ $labels.source }} could not be used. The log says why.
      runbook_url: docs/monitor.md#berthkeepslastgood
  - alert: BerthErrors
    expr: sum(increase(berth_requests_total{outcome=~"error|bad-request"}[10m])) > 0
    labels:
      severity: warning
    annotations:
      summary: berth could not judge some requests, so they were refused or left to the failurePolicy.
      runbook_url: docs/monitor.md#bertherrors
  - alert: BerthLogNotRead
    expr: increase(berth_log_lines_dropped_total[15m]) > 0
    labels:
      severity: warning
    annotations:
      summary: Log lines were dropped, since standard error is not read fast enough.
      runbook_url: docs/monitor.md#berthlognotread
  - alert: BerthSlow
    expr: histogram_quantile(0.99, sum by (le) (rate(berth_request_duration_seconds_bucket{route="validate"}[5m]))) > 0.5
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Validation is getting close to its 3 s timeout.
      runbook_url: docs/monitor.md#berthslow
  - alert: BerthForecastsMissed
    expr: sum by (outcome) (increase(berth_forecasts_total{outcome!="answered"}[30m])) > 0
    for: 1h
    labels:
      severity: info
    annotations:
      summary: Some requests get no forecast ({{ $labels.outcome }}), so their authors are not warned.
      runbook_url: docs/monitor.md#berthforecastsmissed
  - alert: BerthStateStale
    expr: berth_cluster_state_age_seconds > 300
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The watch of {{ $labels.kind }} is not getting through. Check the API server and RBAC.
      runbook_url: docs/monitor.md#berthstatestale
  - alert: BerthCloudFailing
    expr: sum by (provider, outcome) (increase(berth_cloud_calls_total{outcome=~"forbidden|throttled|silent"}[15m])) > 3
    labels:
      severity: warning
    annotations:
      summary: Disk look-ups in {{ $labels.provider }} end as {{ $labels.outcome }}.
      runbook_url: docs/monitor.md#berthcloudfailing
- name: berth-monitor
  rules:
  - alert: BerthWorkloadUnschedulable
    expr: max by (namespace, kind, name) (berth_finding{rule="unschedulable"})
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} could not schedule all of its pods, even on
        empty nodes.'
      runbook_url: docs/monitor.md#berthworkloadunschedulable
  - alert: BerthFinding
    expr: max by (rule, namespace, kind, name) (berth_finding{rule!~"unschedulable|no-room"})
    for: 1h
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.kind }} {{ $labels.name }} breaks the rule {{ $labels.rule }}.'
      runbook_url: docs/monitor.md#berthfinding
  - alert: BerthPodsPending
    expr: max by (namespace, kind, name) (berth_pending_pods{verdict!="fits"})
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} lacks {{ $value }} of its pods.'
      runbook_url: docs/monitor.md#berthpodspending
  - alert: BerthDrainBlocked
    expr: max by (node) (berth_drain_blocked{verdict!="unknown"})
    for: 1h
    labels:
      severity: info
    annotations:
      summary: A drain of {{ $labels.node }} would hang, or leave a pod with no place.
      runbook_url: docs/monitor.md#berthdrainblocked
  - alert: BerthZoneLossTakesDown
    expr: max by (namespace, kind, name) (berth_outage_workload{verdict="down", kind!~"Pod|Job"})
    for: 1h
    labels:
      severity: info
    annotations:
      summary: The loss of one zone would leave {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} with no pod.
      runbook_url: docs/monitor.md#berthzonelosstakesdown
  - alert: BerthCannotTell
    expr: max by (question) (berth_monitor_unchecked_objects) > 0 or label_replace(count(max by (node) (berth_drain_blocked{verdict="unknown"})),
      "question", "drain", "", "") or label_replace(count(max by (namespace, kind, name) (berth_outage_workload{verdict="unknown"})),
      "question", "outage", "", "")
    for: 1h
    labels:
      severity: info
    annotations:
      summary: The monitor's answer to {{ $labels.question }} leaves some objects open, so they may be in trouble.
      runbook_url: docs/monitor.md#berthcannottell
  - alert: BerthMonitorDown
    expr: absent(berth_monitor_last_success_timestamp_seconds)
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The monitor is not being scraped, so its other alerts cannot fire.
      runbook_url: docs/monitor.md#berthmonitordown
  - alert: BerthMonitorStale
    expr: time() - max by (question) (berth_monitor_last_success_timestamp_seconds) > 900
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The monitor has no recent answer to {{ $labels.question }}, so that gauge is old or missing.
      runbook_url: docs/monitor.md#berthmonitorstale
  - alert: BerthMonitorCannotRead
    expr: max by (kind) (berth_monitor_kind_unreadable)
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The monitor cannot watch the kind {{ $labels.kind }}, so it may miss trouble.
      runbook_url: docs/monitor.md#berthmonitorcannotread
  - alert: BerthMonitorSeriesDropped
    expr: max by (question) (berth_monitor_series_dropped) > 0
    for: 1h
    labels:
      severity: info
    annotations:
      summary: '{{ $value }} series of the answer to {{ $labels.question }} are left out.'
      runbook_url: docs/monitor.md#berthmonitorseriesdropped
  - alert: BerthMonitorEventsFailing
    expr: sum(increase(berth_monitor_events_total{outcome="failed"}[10m])) > 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: The monitor cannot write Events, so the owners of objects are not told.
      runbook_url: docs/monitor.md#berthmonitoreventsfailing
