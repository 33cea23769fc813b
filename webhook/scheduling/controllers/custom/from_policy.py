"""Reads a kind that the policy file describes. Nothing is known of its operator."""

import re
from collections.abc import Iterator
from typing import Any

from webhook.model.kinds import EACH_ITEM, EACH_VALUE
from webhook.model.paths import Path, compact, dotted, mapping, sequence, value_at
from webhook.scheduling.controllers.custom.resource import POD_SPEC, TEMPLATE, CustomResource, NotPlain, Pods
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.state.templates import TemplateInfo

_ANY_LABEL = ("",)
_WILDCARDS = (EACH_ITEM, EACH_VALUE)
_NO_COUNT = "the number of these pods is not known, so one was tried; `replicas` in the policy file can say where it is"


def read(resource: CustomResource) -> Iterator[Pods]:
    locations = resource.kind.locations
    specs = [
        (location.path, path)
        for location in locations
        if location.pod_spec
        for path in _present(resource.obj, location.path)
    ]
    elsewhere = [
        path
        for location in locations
        if not location.pod_spec
        for keys in location.fields.values()
        for path in _present(resource.obj, (*location.path, *keys))
    ]
    if elsewhere:
        raise NotPlain(elsewhere[0], "this is outside a pod spec, so it is not known which pods get it")
    for pattern, path in specs:
        yield _pods(resource, pattern, path, is_alone=len(specs) == 1)


def _pods(resource: CustomResource, pattern: tuple[str, ...], path: Path, *, is_alone: bool) -> Pods:
    spec, placeholder = resource.get(*path), resource.kind.placeholder
    if not isinstance(spec, dict):
        raise NotPlain(path, "this is not a pod spec")
    if placeholder and re.search(placeholder, compact({key: _without_text(key, value) for key, value in spec.items()})):
        raise NotPlain(path, "it holds a placeholder, whose value only the operator knows")
    is_template = path[-1] == "spec" and len(path) > 1
    holder = path[:-2] if is_template else path[:-1]
    labels = mapping(resource.get(*path[:-1], "metadata", "labels")) if is_template else {}
    is_owned = resource.owned_by(resource.as_owner)

    def is_own(template: TemplateInfo) -> bool:
        return (is_alone or labels.items() <= template.labels.items()) and is_owned(template)

    name = resource.text(*holder, "name") if len(holder) > 1 else ""
    pods = Pods(path, resource.as_owner, is_own, name or dotted(path), unknown_labels=_ANY_LABEL)
    resource.copy(pods, *((TEMPLATE, path[:-1]) if is_template else (POD_SPEC, path)))
    count = resource.kind.replicas.get(pattern)
    if isinstance(count, int):
        pods.count = count
        return pods
    # The count's wildcards stand for the same items as the pod spec's.
    at = (*holder, "replicas") if count is None else [path[i] if s in _WILDCARDS else s for i, s in enumerate(count)]
    if resource.get(*at) is None:
        pods.uncertainties.append(Uncertainty(tuple(at), _NO_COUNT))
    else:
        resource.copy_count(pods, tuple(at))
    pods.holds_data = True  # Nothing shows that it does not.
    return pods


def _without_text(key: str, value: Any) -> Any:
    """Cuts containers down to what bears on placement, since their arguments often hold placeholders."""
    if key not in ("containers", "initContainers"):
        return value
    return [[mapping(container).get(field) for field in ("resources", "ports")] for container in sequence(value)]


def _present(obj: Any, pattern: tuple[str, ...], path: Path = ()) -> Iterator[Path]:
    """Yields the paths that match the pattern and have a value."""
    value = value_at(obj, path)
    if value is None:
        return
    if len(path) == len(pattern):
        yield path
        return
    step = pattern[len(path)]
    steps = range(len(sequence(value))) if step == EACH_ITEM else mapping(value) if step == EACH_VALUE else [step]
    for next_step in steps:
        yield from _present(obj, pattern, (*path, next_step))
