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
            return _owner(reference)
    return None


def owner_of(metadata: Any) -> Owner | None:
    """Returns the controller, or else the first owner, since some operators do not mark what they control."""
    return controller_of(metadata) or next(map(_owner, sequence(dig(metadata, "ownerReferences"))), None)


def _owner(reference: Any) -> Owner:
    group = text(dig(reference, "apiVersion")).rpartition("/")[0]
    return Owner(group, text(dig(reference, "kind")), text(dig(reference, "name")))
