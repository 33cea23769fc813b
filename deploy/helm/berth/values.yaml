# The image. With no tag or digest it takes the chart's version, so that an upgrade of the chart moves the image too.
image: berth
# Leave it empty for Kubernetes' default.
imagePullPolicy: ""
# How many replicas the webhook has. The least is 2.
replicas: 2

# Runs the webhook on the host's network, for an API server that cannot reach pod addresses, as on EKS with an overlay
# network. Each replica then needs a node of its own on which the port is free, and an update replaces one replica at a
# time, with no surge.
hostNetwork: false
# The port on which the webhook's pods listen, from 1024 up. The Service's port stays 8443.
port: 8443

# The policy file, as YAML. The chart adds the rights that its keys need. Helm refuses unknown keys and rules, wrong types
# and values, and missing fields. It does not check a custom resource's `kind`, `placeholder` or the spelling of its
# paths, or a node pool's labels and amounts. `berth manifests --policy FILE` checks those too.
policy: {}

# What the API server does with a request for validation while berth is down: `Ignore` or `Fail`.
failurePolicy: Ignore
# The same, for a workload that adds an all-namespaces anti-affinity term.
antiAffinityFailurePolicy: Fail
# The same, for a new volume that berth would have to confine to its zone.
volumeFailurePolicy: Fail
# Namespaces that are never sent to berth, beside its own and `kube-system`.
excludeNamespaces: []
# Adds the all-namespaces rule as a ValidatingAdmissionPolicy too.
backstop: false
# Caps the disks that can be attached to each node.
attachLimits: false

# Has cert-manager issue the certificate. By default berth issues and renews its own.
certManager: false
# The name of your own Secret with `tls.crt` and `tls.key`, in place of either of those.
tlsSecret: ""
# With `tlsSecret`, the PEM of its CA.
caBundle: ""

# The cloud in which to look disks up: `aws`, `gce`, `azure`, `openstack` or `vsphere`. Build the image with that cloud's
# SDK, as in `--build-arg CLOUD=aws`.
cloudProvider: ""
# The name of a Secret whose key `config` is the cloud's config file.
cloudSecret: ""

# The webhook's resources. Its memory grows with the cluster's pods, unless `scheduling.warnAtAdmission` is off.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

monitor:
  # Runs the monitor, which watches the cluster and tells of trouble through metrics and Events.
  enabled: true
  # The monitor's resources.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 4Gi}
  # More flags for `berth monitor`, such as `--no-events` or `--interval=30`.
  extraArgs: []
  # The affinity of the monitor's pod.
  affinity: {}
  # Annotations for the monitor's pod alone.
  podAnnotations: {}

serviceMonitor:
  # Has the Prometheus Operator scrape the monitor and the webhook. It does not verify the webhook's certificate.
  enabled: false
  # The labels by which your Prometheus selects ServiceMonitors, such as `release`.
  labels: {}
prometheusRule:
  # Adds berth's alerts as a PrometheusRule.
  enabled: false
  # The labels by which your Prometheus selects rules.
  labels: {}
  # The address at which your people can read docs/monitor.md. Each alert links to its section there.
  runbookUrl: ""
dashboard:
  # Adds the dashboard as a ConfigMap for Grafana's sidecar.
  enabled: false
  # The labels by which the sidecar selects it. With none, it has `grafana_dashboard: "1"`.
  labels: {}

networkPolicy:
  # Adds a NetworkPolicy that lets in only the pods' ports.
  enabled: false
  # The peers that may use those ports, which must include the API server and whatever scrapes `/metrics`. An empty list
  # allows all.
  from: []
  # Egress rules, which must allow the API server. An empty list allows all.
  egress: []

# The affinity of the webhook's pods.
affinity: {}
# These replace the webhook's own constraints, which prefer to spread over nodes and zones. One with no `labelSelector`
# counts the webhook's pods.
topologySpreadConstraints: []
# Annotations for the webhook's ServiceAccount, such as a cloud role.
serviceAccountAnnotations: {}
# More environment variables for the webhook.
env: []
# ConfigMaps and Secrets that the webhook takes environment variables from.
envFrom: []
# More flags for `berth serve`.
extraArgs: []
# More volumes for the webhook's pods.
extraVolumes: []
# Where the webhook mounts them.
extraVolumeMounts: []

# Labels for the pods of both the webhook and the monitor.
podLabels: {}
# Annotations for the pods of both.
podAnnotations: {}
# Pull secrets for the pods of both.
imagePullSecrets: []
# A node selector for the pods of both.
nodeSelector: {}
# Tolerations for the pods of both.
tolerations: []
# The PriorityClass of the pods of both.
priorityClassName: ""
