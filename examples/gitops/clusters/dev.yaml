# A small snapshot. `berth snapshot` makes one of a real cluster.
apiVersion: v1
kind: Node
metadata:
  name: dev-1
  labels: {kubernetes.io/hostname: dev-1, pool: app}
status:
  allocatable: {cpu: "2", memory: 8Gi, pods: "110"}
