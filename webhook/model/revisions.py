"""Reads a ControllerRevision, from whose template the StatefulSet controller makes the pods below a partition.

The controller decodes a revision with Go's JSON decoder, which takes a key in any case. The API server leaves a
revision's data as it was sent, so `Affinity` is as good as `affinity` there.
"""

import re
from collections.abc import Iterator
from typing import Any

from webhook.model.findings import Problem
from webhook.model.kinds import Kind, pod_spec
from webhook.model.paths import Obj, Path, mapping, sequence, show
from webhook.model.sites import REQUIRED

REVISION = Kind("apps", "ControllerRevision", "controllerrevisions", (pod_spec("data.spec.template.spec"),))
# They copy the template from a workload that was judged itself.
WRITERS = (
    "system:serviceaccount:kube-system:statefulset-controller",
    "system:serviceaccount:kube-system:daemon-set-controller",
    "system:kube-controller-manager",
)
TO_TERMS = ("spec", "template", "spec", "affinity", "podAntiAffinity", REQUIRED)  # the keys below `data`
IN_TERMS = ("topologyKey", "labelSelector", "namespaceSelector", "matchLabels", "matchExpressions", "key", "operator")


def misspelt_key(revision: Obj) -> Iterator[Problem]:
    """Yields a problem for the first key that hides an anti-affinity term from the rules, if there is one."""
    if path := next(keys_in_another_case(revision), None):
        message = f"{show(path[-1])} is misspelt, yet the controller reads it, so this term cannot be checked"
        yield Problem(path, message, remedy="Spell the key as Kubernetes' API does.")


def keys_in_another_case(revision: Obj) -> Iterator[Path]:
    """Yields each key that leads to or lies in a required anti-affinity term, and is not spelt as the API spells it."""
    for path, terms in _reached(revision.get("data"), ("data",), TO_TERMS):
        respelt = [depth for depth, key in enumerate(TO_TERMS, 1) if path[depth] != key]
        if respelt and terms:
            yield path[: respelt[0] + 1]
        for index, term in enumerate(sequence(terms)):
            selector, at = mapping(mapping(term).get("namespaceSelector")), (*path, index, "namespaceSelector")
            parts = [(at[:-1], term), (at, selector)]
            parts += [
                ((*at, "matchExpressions", i), e) for i, e in enumerate(sequence(selector.get("matchExpressions")))
            ]
            for where, part in parts:
                yield from ((*where, key) for key in mapping(part) if key not in IN_TERMS and _reads_as(key, IN_TERMS))


def _reached(value: Any, path: Path, keys: tuple[str, ...]) -> Iterator[tuple[Path, Any]]:
    if not keys:
        yield path, value
        return
    for key, inner in mapping(value).items():
        if _reads_as(key, keys[:1]):
            yield from _reached(inner, (*path, key), keys[1:])


def _reads_as(key: str, names: tuple[str, ...]) -> bool:
    return re.fullmatch("|".join(names), key, re.IGNORECASE) is not None
