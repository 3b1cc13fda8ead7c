# Alerts for forbear's metrics. None is on errors or throttling: those matter only when work stops moving.
groups:
  - name: forbear
    rules:
      - alert: ForbearScopeStalled
        expr: forbear_scope_health{health="stalled"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Work is stalled at {{ $labels.scope }}"

      - alert: ForbearScopeBlocked
        expr: forbear_scope_health{health="blocked"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.scope }} refuses access, or has no credit left"

      - alert: ForbearRequiredItemExhausted
        expr: forbear_required_exhausted > 0
        labels: {severity: warning}
        annotations:
          summary: "Required items have used up their attempts or their time: {{ $value }}"

      # For a job that runs at least daily with --metrics-file. A job that does not run has no errors.
      - alert: ForbearNotRunning
        expr: time() - forbear_updated_timestamp_seconds > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The job has not run for over a day"
