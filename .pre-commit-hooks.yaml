- id: berth
  name: berth (Kubernetes placement)
  description: Checks node selectors, affinity, spread constraints and tolerations in Kubernetes manifests
  language: python
  # A commit may touch only YAML that holds no Kubernetes objects.
  entry: berth check --allow-empty
  types_or: [yaml, json]
  # One process, so that a selector is held against every changed workload.
  require_serial: true
