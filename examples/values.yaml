# Values for the chart, for the last step of a roll-out. With no `mode`, berth denies what breaks a rule.
policy:
  helpUrl: https://wiki.example.com/placement
  exemptions:
    - namespaces: [batch]
      mode: warning
      reason: needs more time to change its manifests
