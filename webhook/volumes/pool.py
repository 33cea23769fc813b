"""The volumes of a static pool that a new claim could still get."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from webhook.model.amounts import parse_amount
from webhook.model.cluster import claim_ref, key_of
from webhook.model.paths import Obj, dig, sequence, text
from webhook.model.selectors import Selector, matches, parse_label_selector
from webhook.volumes.place import class_of, labels_of


class _Terms(NamedTuple):
    """What a claim asks for, or what a volume offers."""

    size: int
    access: frozenset[str]
    mode: str
    attributes: str

    @classmethod
    def of(cls, obj: Obj, *size_path: str) -> "_Terms":
        spec = obj.get("spec")
        return cls(
            parse_amount(dig(spec, *size_path, "storage")) or 0,
            frozenset(map(text, sequence(dig(spec, "accessModes")))),
            text(dig(spec, "volumeMode")) or "Filesystem",
            text(dig(spec, "volumeAttributesClassName")),
        )


class _Wish(NamedTuple):
    terms: _Terms
    selector: Selector | None

    @classmethod
    def of(cls, claim: Obj) -> "_Wish":
        selector = dig(claim, "spec", "selector")
        return cls(
            _Terms.of(claim, "resources", "requests"), () if selector is None else parse_label_selector(selector)
        )

    def met_by(self, offer: _Terms, volume: Obj) -> bool:
        wanted = self.terms
        alike = (offer.mode, offer.attributes) == (wanted.mode, wanted.attributes)
        enough = offer.size >= wanted.size and offer.access >= wanted.access
        return alike and enough and matches(self.selector, labels_of(volume))


def free_volumes(claim: Obj, volumes: Sequence[Obj], claims: Collection[Obj]) -> list[Obj]:
    """Those of its class's `volumes` that fit the claim, less those that earlier claims are about to take."""
    name, key = class_of(claim), key_of(claim)
    # A volume and its claim are bound in two writes, and either may be seen first.
    taken = {text(dig(other, "spec", "volumeName")) for other in claims}
    served = {key, *(claim_ref(volume) for volume in volumes if dig(volume, "status", "phase") != "Released")}
    offers = [(_Terms.of(v, "capacity"), v) for v in volumes if _available(v) and key_of(v)[1] not in taken]
    offers.sort(key=lambda offer: (len(offer[0].access), offer[0].size))  # the binder's order
    waiting = [_Wish.of(other) for other in claims if _waiting(other, name) and key_of(other) not in served]
    hopeless = set()
    for wish in sorted(waiting, key=lambda wish: not wish.selector):
        if wish not in hopeless:
            index = next((i for i, offer in enumerate(offers) if wish.met_by(*offer)), None)
            if index is None:
                hopeless.add(wish)
            else:
                del offers[index]
    wish = _Wish.of(claim)
    return [volume for terms, volume in offers if wish.met_by(terms, volume)]


def _available(volume: Obj) -> bool:
    unclaimed = not claim_ref(volume)[1] and not dig(volume, "metadata", "deletionTimestamp")
    return unclaimed and dig(volume, "status", "phase") == "Available"


def _waiting(claim: Obj, class_name: str) -> bool:
    unbound = not dig(claim, "spec", "volumeName") and not dig(claim, "metadata", "deletionTimestamp")
    return unbound and class_of(claim) == class_name
