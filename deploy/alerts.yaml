# Prometheus rules. Every API process reports the whole fleet, hence `max`.
groups:
  - name: agenttrace
    rules:
      - alert: AgentTraceUnreachable
        expr: absent(agenttrace_slots)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: The API or the database does not answer.}
      - alert: AgentTracePoolStalled
        expr: max by (role, pool) (agenttrace_pool_stalled) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.role }} pool {{ $labels.pool }} is stalled. See /readyz."}
      - alert: AgentTraceLongWait
        expr: max by (role, pool) (agenttrace_oldest_wait_seconds{role!="agent"}) > 900
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Tasks wait long for the {{ $labels.role }} pool {{ $labels.pool }}."}
      - alert: AgentTraceUncertainEffect
        expr: max(agenttrace_tasks{state="uncertain"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Somebody must say whether an effect happened.}
      - alert: AgentTraceLeasesExpiring
        expr: max(increase(agenttrace_expired_leases_total[15m])) > 5
        labels: {severity: warning}
        annotations: {summary: Workers keep going silent.}
      - alert: AgentTraceReplicaMissing
        expr: max(agenttrace_missing_replicas) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A replica of the database confirms no writes. See `agenttrace doctor`.}
