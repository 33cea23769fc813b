# With no tag or digest it takes the chart's version, so that an upgrade of the chart moves the image too.
image: berth
imagePullPolicy: "" # Kubernetes' default
replicas: 2

# For a cluster whose API server cannot reach pod addresses, such as EKS with an overlay network. The pods' port must
# then be free on the nodes.
hostNetwork: false
port: 8443

# The policy file, as YAML. The chart adds the rights that its keys need.
policy: {}

# What the API server does while berth is down: for validation, for a workload that adds an all-namespaces
# anti-affinity term, and for the creation of a cloud volume.
failurePolicy: Ignore
antiAffinityFailurePolicy: Fail
volumeFailurePolicy: Fail
# Never sent to berth, beside its own namespace and kube-system.
excludeNamespaces: []
# The all-namespaces rule as a ValidatingAdmissionPolicy too.
backstop: false
# Cap attachable disks per node.
attachLimits: false

# By default berth issues and renews its own certificates. Or set one of these two.
certManager: false
tlsSecret: ""
caBundle: "" # with tlsSecret: the PEM of its CA

# aws, gce, azure, openstack or vsphere; and a Secret whose key `config` is the cloud's config file.
cloudProvider: ""
cloudSecret: ""

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# The monitor watches the cluster, and tells of trouble through metrics and Events. Of the values at the end of this
# file it shares podLabels, podAnnotations, imagePullSecrets, nodeSelector, tolerations and priorityClassName.
monitor:
  enabled: true
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 4Gi}
  extraArgs: [] # such as --no-events or --interval=30
  affinity: {}
  podAnnotations: {}

# For the Prometheus Operator. `labels` are those by which your Prometheus selects them, such as `release`.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  runbookUrl: "" # where your people can read docs/monitor.md
# A ConfigMap for Grafana's sidecar. With no labels, it has `grafana_dashboard: "1"`.
dashboard:
  enabled: false
  labels: {}

# Lets in only the pods' ports. `from` lists the peers that may use them, which must include the API server and whatever
# scrapes /metrics. `egress` lists rules, which must allow the API server. An empty list allows all.
networkPolicy:
  enabled: false
  from: []
  egress: []

affinity: {}
# These replace berth's own, which prefer to spread over nodes and zones. With no labelSelector, one counts its pods.
topologySpreadConstraints: []

serviceAccountAnnotations: {}
podLabels: {}
podAnnotations: {}
env: []
envFrom: []
extraArgs: []
extraVolumes: []
extraVolumeMounts: []
imagePullSecrets: []
nodeSelector: {}
tolerations: []
priorityClassName: ""
