# Selects by a label that newer nodes no longer carry.
apiVersion: v1
kind: Pod
metadata:
  name: report
spec:
  containers:
    - {name: report, image: report}
  nodeSelector:
    failure-domain.beta.kubernetes.io/zone: us-east-1a
