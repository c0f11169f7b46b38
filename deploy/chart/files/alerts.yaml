# Prometheus rules. The chart wraps them in a PrometheusRule, and they also load as they are.
groups:
  - name: rayop
    rules:
      - alert: RayWorkloadCanNeverStart
        expr: sum by (plugin, queue) (rayop_hopeless_workloads) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Ray workloads can never start as they are (queue '{{ $labels.queue }}')"
          description: Their spec is invalid, or their scheduler can never admit them. `rayop explain -A` says why.
      - alert: RayWorkloadWaitsLong
        expr: max by (plugin, queue) (rayop_longest_wait_seconds) > 3600
        labels: {severity: info}
        annotations:
          summary: "A Ray workload has waited for {{ $value | humanizeDuration }} (queue '{{ $labels.queue }}')"
          description: "`rayop top -A` shows who holds the queue, and who waits."
      - alert: RayGangBelowMinimum
        expr: sum by (plugin, queue) (rayop_gangs_below_minimum) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Ray gangs hold nodes and lack some of their pods (queue '{{ $labels.queue }}')"
          description: The pods that they have are probably idle. `rayop explain -A` says what keeps the rest away.
      - alert: RayopPluginFailing
        expr: sum by (plugin) (rayop_plugin_failed_workloads) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The plugin {{ $labels.plugin }} fails for {{ $value }} Ray workloads"
          description: They get no new pods. Their status quotes the error, and `rayop doctor` checks the installation.
      - alert: RayopHasNoLeader
        expr: absent(rayop_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No rayop is leading
          description: No Ray workload starts, heals or releases its quota. `rayop doctor` says why.
