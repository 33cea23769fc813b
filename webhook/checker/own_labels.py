"""Collects the labels that the input's own nodes and node pools have. Such a label is no typo, however it is spelt."""

from collections.abc import Iterator

from webhook.model.paths import Obj, dig, mapping, sequence, text

RULE = "well-known-label-misspelt"
POOL_KINDS = ("NodePool", "Provisioner")  # Karpenter's


def set_by(obj: Obj, type_: tuple[str, str]) -> Iterator[str]:
    """Yields the keys of the labels that an object gives to nodes."""
    if type_ == ("", "Node"):
        yield from mapping(dig(obj, "metadata", "labels"))
    elif type_[0] == "karpenter.sh" and type_[1] in POOL_KINDS:
        spec = dig(obj, "spec", "template", "spec") or obj.get("spec")
        yield from mapping(dig(obj, "spec", "template", "metadata", "labels") or dig(obj, "spec", "labels"))
        # Karpenter also labels a node for each requirement that allows a value.
        requirements = sequence(dig(spec, "requirements"))
        yield from (text(dig(entry, "key")) for entry in requirements if dig(entry, "operator") in ("In", "Exists"))
    elif type_ == ("eksctl.io", "ClusterConfig"):
        for group in (*sequence(obj.get("nodeGroups")), *sequence(obj.get("managedNodeGroups"))):
            yield from mapping(dig(group, "labels"))
