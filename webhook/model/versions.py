"""Resolves each Kubernetes version, once, to the behaviour that placement depends on."""

import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from webhook.model.paths import dig, text

if TYPE_CHECKING:
    from webhook.model.cluster import Cluster

OLDEST, NEWEST = 30, 37  # minor versions
_DEFAULT = 34  # the newest that the tests can run
_WRITTEN = re.compile(r"v?1\.([0-9]{1,3})(?:\.([0-9]{1,3}))?(?:[-+].*)?").fullmatch


class Version(NamedTuple):
    minor: int
    patch: int | None = None

    def __str__(self) -> str:
        return f"1.{self.minor}" if self.patch is None else f"1.{self.minor}.{self.patch}"


def parse_version(written: str) -> Version | None:
    """Parses 1.34, or a gitVersion such as v1.34.3-eks-113cf36. It returns None for anything else."""
    found = _WRITTEN(written.strip())
    return Version(int(found[1]), int(found[2]) if found[2] else None) if found else None


def version_of(cluster: "Cluster") -> Version | None:
    """Returns the API server's version.

    If a dump does not give it, this returns the newest kubelet's, since the server is never older than that.
    """
    kubelets = {text(dig(node, "status", "nodeInfo", "kubeletVersion")) for node in cluster.objects("Node").values()}
    versions = filter(None, map(parse_version, [cluster.version] if cluster.version else kubelets))
    return max(versions, key=lambda version: (version.minor, version.patch or 0), default=None)


class Features(NamedTuple):
    """Says what a version does with its default feature gates. Code asks these, and never compares versions."""

    version: Version | None  # This is the version that was given, if one was.
    modelled: Version  # the nearest that berth knows
    affinity_label_keys: bool  # Pod affinity keeps matchLabelKeys and mismatchLabelKeys.
    in_tree_attach_limits: bool  # the scheduler has limits of its own for in-tree disks on a node with no CSINode
    portworx_migrated: bool  # In-tree Portworx volumes count against its CSI driver's limit.
    volume_attachments_count: bool  # VolumeAttachments count against a node's attach limit.
    validates_required_values: bool  # The API server checks label values in required node affinity.
    container_resize: bool
    # Without this, a template with a key in both matchLabelKeys and the selector is refused.
    merges_spread_label_keys: bool
    validates_stateful_sets: bool  # Without this, a bad template is stored and only its pods are refused.
    pod_level_resources: bool  # Without this, a pod's own resources are dropped.
    filters_sidecar_ports: bool
    negative_namespace_selector_reaches_all: bool
    may_have_fixed_namespace_selector: bool  # a fix for that was approved, for releases that we could not run
    may_compare_tolerations: bool  # Gt and Lt, behind a gate that is off by default
    may_move_volumes: bool  # A volume's nodeAffinity may change, behind a gate that is off by default.
    pod_topology_labels: bool  # binding copies the node's zone and region onto the pod
    pod_level_resize: bool
    resize_compares_sums: bool  # Without this, each container counts for its own largest size.
    devices_as_extended_resources: bool
    filters_missing_drivers: bool

    @property
    def too_new(self) -> bool:
        return self.version is not None and self.version.minor > NEWEST

    @property
    def caveat(self) -> str:
        """Returns a warning if the version is outside those that berth knows, and else an empty string."""
        if self.version is None or self.version.minor == self.modelled.minor:
            return ""
        end = "newest" if self.too_new else "oldest"
        return f"Kubernetes {self.version} is treated as {self.modelled}, the {end} version that berth knows."


@cache
def features_of(version: Version | None) -> Features:
    minor = _DEFAULT if version is None else min(max(version.minor, OLDEST), NEWEST)
    patch = (version.patch or 0) if version else 0
    return Features(
        version,
        Version(minor),
        affinity_label_keys=minor >= 31,
        in_tree_attach_limits=minor <= 30,
        portworx_migrated=minor >= 31,
        volume_attachments_count=minor >= 32,
        validates_required_values=minor >= 33,
        container_resize=minor >= 33,
        merges_spread_label_keys=minor >= 34,
        validates_stateful_sets=minor >= 34,
        pod_level_resources=minor >= 34,
        filters_sidecar_ports=minor >= 34,
        negative_namespace_selector_reaches_all=minor >= 34,
        may_have_fixed_namespace_selector=(minor, patch) > (34, 3),
        may_compare_tolerations=minor >= 35,
        may_move_volumes=minor >= 35,
        pod_topology_labels=minor >= 35,
        pod_level_resize=minor >= 36,
        resize_compares_sums=minor >= 37,
        devices_as_extended_resources=minor >= 36,
        filters_missing_drivers=minor >= 37,
    )


@cache
def features_once_accepted(version: Version | None) -> Features:
    """Returns the features to assume for a built-in object that an API server has let through.

    What the object holds is evidence of what that server accepts.
    """
    features = features_of(version)._replace(may_compare_tolerations=True)
    return features._replace(validates_required_values=False) if version is None else features


DEFAULT_FEATURES = features_of(None)
