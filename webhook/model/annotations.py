"""Kubernetes' own annotations that bear on placement."""

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
MIRROR_POD = "kubernetes.io/config.mirror"
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
CA_FROM = "berth.internal/ca-from"  # on a webhook configuration: the Secret whose certificate its bundle must verify
