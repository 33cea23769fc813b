"""Finds the renders that a change does not edit, and whose objects bear on those that it does."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from webhook.checker.base.edits import differing
from webhook.model.kinds import group_kind
from webhook.model.paths import Obj, dig, mapping, text
from webhook.model.sites import find_sites
from webhook.policy import Policy
from webhook.render.entries import Manifest
from webhook.render.located import walk
from webhook.render.planned import PlannedRender

# Any object may be judged by one of these: a pool's labels are no typos, and a class tells whether a disk is attached.
_FOR_ALL = ("Node", "NodePool", "Provisioner", "ClusterConfig", "StorageClass", "PersistentVolume")
_BUDGET, _CLAIM = "PodDisruptionBudget", "PersistentVolumeClaim"
_AUTOSCALERS = ("HorizontalPodAutoscaler", "ScaledObject")
_REFERS = re.compile("|".join((_BUDGET, *_AUTOSCALERS))).search
_WITHOUT_WORDS = re.compile(r"""selector["']?:\s*\{\s*\}|\b(?:Exists|DoesNotExist|NotIn)\b""").search
_API_VERSION = re.compile(r"""apiVersion["']?:\s*\S+""")


class Reach:
    """`old` and `new` are the objects that one cluster gets from what has been rendered so far."""

    def __init__(self, old: Sequence[Manifest], new: Sequence[Manifest], policy: Policy) -> None:
        self._policy, shared = policy, set(old).intersection(new)
        self._sides = [[manifest for manifest in side if manifest not in shared] for side in (old, new)]
        self._for_all = (*_FOR_ALL, *["Namespace"] * policy.reads_namespace_labels)

    def changes_any_of(self, types: Collection[tuple[str, str]]) -> bool:
        return bool(self._differing(lambda obj: _without_images(obj) if group_kind(obj) in types else None))

    def changes_all(self) -> bool:
        """Says whether it edits an object by which any other may be judged, whatever cluster that is bound for."""
        return bool(self._differing(lambda obj: obj if obj["kind"] in self._for_all else None))

    def may_excuse(self, planned: PlannedRender) -> bool:
        """Says whether a render may hold such an object, without which a finding might be false."""
        is_there = re.compile(rf"""kind["']?:\s*["']?(?:{"|".join(self._for_all)})\b""").search
        return any(map(is_there, planned.texts))

    def related(self, deferred: Sequence[PlannedRender], run: Sequence[PlannedRender]) -> list[PlannedRender]:
        """Picks those that may select, scale or mount an edited object, or be named by one. It goes by their words."""
        edited = self._differing(self._relations) if deferred else []
        if not edited:
            return []
        budgets = [manifest.obj for manifest in edited if manifest.obj["kind"] == _BUDGET]
        if not all(any(_wanted(budget)) for budget in budgets):
            return list(deferred)
        offered_in: dict[object, set[str]] = {}
        for manifest in (manifest for side in self._sides for manifest in side):
            offered_in.setdefault(manifest.render, set()).update(self._offered(manifest.obj))
        wanted = _finder({w for m in edited for w in _wanted(m.obj) if w not in offered_in[m.render]})
        words = {word for manifest in edited for word in self._offered(manifest.obj)}
        offered = _finder(words.union(*map(_wanted, budgets)))  # two budgets may overlap
        withdrawn = _finder(words.difference(*(self._offered(manifest.obj) for manifest in self._sides[1])))
        claimed = _finder({word for m in edited if m.obj["kind"] == _CLAIM for word in self._offered(m.obj)})
        # The other overlays of a base have its budgets too, and those are judged already.
        seen = {text for planned in run for text in planned.texts}

        def is_related(planned: PlannedRender) -> bool:
            texts = [text for text in planned.texts if text not in seen]
            return (
                any(map(wanted, texts))
                or any(_BUDGET in text and _WITHOUT_WORDS(text) for text in texts)
                or _refers(list(filter(_REFERS, texts)), offered, texts)
                or _refers([text for text in texts if "claimName" in text], claimed, texts)
                or _refers([text for text in texts if "labelSelector" in text], withdrawn, texts)
            )

        return list(filter(is_related, deferred))

    def _differing(self, part: Callable[[Obj], object]) -> list[Manifest]:
        return differing(self._sides[0], self._sides[1], lambda manifest: part(manifest.obj))

    def _relations(self, obj: Obj) -> object:
        """Returns all that the rules which hold objects against each other read of one."""
        names = [obj["kind"], dig(obj, "metadata", "namespace"), dig(obj, "metadata", "name")]
        if obj["kind"] in (_BUDGET, _CLAIM, *_AUTOSCALERS):
            return [names, obj.get("spec")]
        if group_kind(obj) not in self._policy.manifests.kinds:
            return None
        wanted = list(_wanted(obj))
        rest = _without_images(obj) if wanted else dig(obj, "spec", "replicas")
        return [names, list(self._labels(obj)), wanted, rest]

    def _offered(self, obj: Obj) -> Iterator[str]:
        """Yields the words by which another object may refer to this one."""
        if obj["kind"] == _CLAIM or group_kind(obj) in self._policy.manifests.kinds:
            yield text(dig(obj, "metadata", "name"))
        yield from (text(value) for labels in self._labels(obj) for value in labels.values())

    def _labels(self, obj: Obj) -> Iterator[Obj]:
        if kind := self._policy.manifests.kinds.get(group_kind(obj)):
            yield from (mapping(dig(site.metadata.value, "labels")) for site in find_sites(obj, kind))


def _wanted(obj: Obj) -> Iterator[str]:
    """Yields the words by which an object refers to others."""
    for path, value in walk(obj.get("spec")):
        selects = "labelSelector" in path or (obj["kind"] == _BUDGET and "selector" in path)
        is_value = selects and ("matchLabels" in path or "values" in path)
        if text(value) and (is_value or path[-1:] == ("claimName",) or path == ("scaleTargetRef", "name")):
            yield value


def _refers(referring: list[str], has_word: Callable[[str], bool], texts: list[str]) -> bool:
    """What a template refers to may be written in its values."""
    return any(map(has_word, texts if any("{{" in text for text in referring) else referring))


def _finder(words: set[str]) -> Callable[[str], bool]:
    """Returns a test for a text that has one of the words. The `v1` of an apiVersion is no label's value."""
    found = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, words - {''})) or '(?!)'})(?![\w.-])").search
    return lambda text: any(word in text for word in words) and bool(found(_API_VERSION.sub("", text)))


def _without_images(value: Any) -> Any:
    """A new image is the commonest change, and takes no more room than the old one."""
    if isinstance(value, dict):
        return {key: _without_images(inner) for key, inner in value.items() if key != "image"}
    return list(map(_without_images, value)) if isinstance(value, list) else value
