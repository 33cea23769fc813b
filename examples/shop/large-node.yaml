# A machine type to move the pool to. With no zone label, it can be had in each zone. Try it with `berth capacity --with`.
apiVersion: v1
kind: Node
metadata:
  name: large
  labels: {pool: app}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
