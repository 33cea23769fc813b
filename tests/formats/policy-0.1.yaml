# As release 0.1 wrote it. Never edit: every later release must open it.
rules:
  deprecated-topology-label: error
  node-selector-unsatisfiable: warning
  pod-affinity-invalid: audit
  toleration-invalid: off
nodeTopologyKeys: [kubernetes.io/hostname, example.com/chassis]
exemptions:
  - {namespaces: ["batch-*"], rules: [anti-affinity-all-namespaces], reason: owns its own node pool}
  - users: [alice]
    groups: ["system:masters"]
    reason: break glass
controllerChildren: deny
volumes:
  topologyKeys: beta
zoneSpread:
  storageClasses: [local-pool]
hardPodAffinityWeight: 10
scheduling:
  warnAtAdmission: true
