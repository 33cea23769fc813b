resources: [../../base]
replicas:
  - {name: orders, count: 2}
