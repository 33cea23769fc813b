# The keys that 0.2.0 adds. Never edit: every later release must open it.
mode: audit
volumes:
  patch: true
exemptions:
  - namespaceSelector:
      matchLabels: {example.com/tier: batch}
      matchExpressions:
        - {key: example.com/team, operator: In, values: [data, ml]}
        - {key: example.com/shared, operator: DoesNotExist}
    reason: owns its own node pool
scheduling:
  maxSnapshotAgeDays: 7
clusters:
  - name: prod
    snapshot: clusters/prod.json
    paths: ["apps/*/overlays/prod", "platform/prod"]
