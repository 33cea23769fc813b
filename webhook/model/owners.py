"""Finds which object controls another."""

from typing import Any, NamedTuple

from webhook.model.paths import dig, sequence, text


class Owner(NamedTuple):
    group: str
    kind: str
    name: str


def controller_of(metadata: Any) -> Owner | None:
    """Returns the owner that is marked as the controller. Other owners bear only on garbage collection."""
    for reference in sequence(dig(metadata, "ownerReferences")):
        if dig(reference, "controller") is True:
            group = text(reference.get("apiVersion")).rpartition("/")[0]
            return Owner(group, text(reference.get("kind")), text(reference.get("name")))
    return None
