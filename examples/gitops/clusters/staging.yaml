# A small snapshot. `berth snapshot` makes one of a real cluster.
apiVersion: v1
kind: Node
metadata:
  name: staging-1
  labels: {kubernetes.io/hostname: staging-1, pool: app}
status:
  allocatable: {cpu: "8", memory: 8Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: staging-2
  labels: {kubernetes.io/hostname: staging-2, pool: app}
status:
  allocatable: {cpu: "8", memory: 8Gi, pods: "110"}
