rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: only a stall that lasts alerts, and it ends with the stall
    interval: 1m
    input_series:
      - {series: 'forbear_scope_health{scope="held", health="recovering"}', values: 1x20}
      - {series: 'forbear_scope_health{scope="held", health="stalled"}', values: 0x20}
      - {series: 'forbear_scope_health{scope="blip", health="stalled"}', values: 0x3 1 1 0x14}
      - {series: 'forbear_scope_health{scope="stuck", health="stalled"}', values: 0 1x9 0x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: ForbearScopeStalled, exp_alerts: []}
      - eval_time: 5m
        alertname: ForbearScopeStalled
        exp_alerts:
          - exp_labels: {scope: stuck, health: stalled, severity: warning}
            exp_annotations: {summary: Work is stalled at stuck}
      - {eval_time: 12m, alertname: ForbearScopeStalled, exp_alerts: []}

  - name: a blocked scope and an exhausted item alert at once
    interval: 1m
    input_series:
      - {series: 'forbear_scope_health{scope="api", health="blocked"}', values: 0 0 1}
      - {series: forbear_required_exhausted, values: 0 0 3}
    alert_rule_test:
      - {eval_time: 1m, alertname: ForbearScopeBlocked, exp_alerts: []}
      - {eval_time: 1m, alertname: ForbearRequiredItemExhausted, exp_alerts: []}
      - eval_time: 2m
        alertname: ForbearScopeBlocked
        exp_alerts:
          - exp_labels: {scope: api, health: blocked, severity: critical}
            exp_annotations: {summary: "api refuses access, or has no credit left"}
      - eval_time: 2m
        alertname: ForbearRequiredItemExhausted
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Required items have used up their attempts or their time: 3"}

  - name: a daily job that has missed a day alerts
    interval: 1m
    input_series:
      - {series: forbear_updated_timestamp_seconds, values: 0x1700}
    alert_rule_test:
      - {eval_time: 25h, alertname: ForbearNotRunning, exp_alerts: []}
      - eval_time: 27h
        alertname: ForbearNotRunning
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The job has not run for over a day}
