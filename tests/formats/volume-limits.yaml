apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-volume-limits
  namespace: kube-system
data:
  limits.yaml: |
    - {driver: ebs.csi.aws.com, instanceType: "t3.*", count: 12}
    - {driver: ebs.csi.aws.com, count: 25}
    - {driver: kubernetes.io/gce-pd, instanceType: e2-small, count: 0}
