customResources:
  - group: example.com
    kind: Widget
    plural: widgets
    scope: Cluster
    placeholder: '\$\{\w+\}'
    paths:
      spec.template.spec: podSpec
      spec.workers[*].affinity: affinity
      spec.workers[*].nodes: nodeSelector
ignores:
  - files: [examples]
    rules: [node-selector-invalid]
    reason: placeholders for the reader
