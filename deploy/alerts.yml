# Prometheus rules for turnguard. List this file under rule_files.
groups:
  - name: turnguard
    rules:
      - alert: TurnguardIncidentRepeats
        # The window is shorter than `for`, or one burst of retries would fire it.
        expr: sum by (rule, tag) (increase(turnguard_stuck_requests_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A client keeps sending the same broken request ({{ $labels.rule }})
          description: One incident was seen over 10 times, and goes on. `turnguard report` names it.

      - alert: TurnguardBrokenTurnsJumped
        # Over a twentieth of a tag's requests, at least five, and over three times its usual share.
        # `unless` lets it fire for a tag that has no past. The offset keeps the fault itself out
        # of the usual share at first.
        expr: |
          (
            sum by (tag) (increase(turnguard_broken_requests_total[15m]))
              / sum by (tag) (increase(turnguard_requests_total{kind="checked"}[15m]))
            > 0.05
          )
          and sum by (tag) (increase(turnguard_broken_requests_total[15m])) >= 5
          unless
            sum by (tag) (increase(turnguard_broken_requests_total[15m]))
              / sum by (tag) (increase(turnguard_requests_total{kind="checked"}[15m]))
            <= 3 * sum by (tag) (increase(turnguard_broken_requests_total[1d] offset 30m))
              / sum by (tag) (increase(turnguard_requests_total{kind="checked"}[1d] offset 30m))
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The share of broken turns from {{ $labels.tag }} has jumped
          description: "`turnguard issues --since 1h` names the fault and the release that brought it."
