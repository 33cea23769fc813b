apiVersion: storage.k8s.io/v1
kind: CSINode
metadata:
  name: n1
  labels:
    attach-limit.berth.internal/ebs.csi.aws.com: ConfigMap-12
spec:
  drivers:
    - {name: ebs.csi.aws.com, nodeID: i-0abc, allocatable: {count: 12}}
