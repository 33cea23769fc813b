"""Names annotations that bear on placement."""

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
MIRROR_POD = "kubernetes.io/config.mirror"
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"  # on a pod or a node
CA_FROM = "berth.internal/ca-from"  # on a webhook configuration: the Secret whose certificate its bundle must verify
LIMIT_RANGER = "kubernetes.io/limit-ranger"  # on a pod: the requests and limits that a LimitRange gave it
NODE_SELECTORS = ("scheduler.alpha.kubernetes.io/node-selector", "openshift.io/node-selector")  # on a namespace
DEFAULT_TOLERATIONS = "scheduler.alpha.kubernetes.io/defaultTolerations"  # on a namespace
TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"  # on a DaemonSet; its pods have it as a label
