"""Lists the keys of core/v1's placement types, and works out which of them a stray key was meant to be."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from webhook.model.kinds import Fields
from webhook.model.paths import Path, dotted, mapping, sequence
from webhook.model.sites import PREFERRED, REQUIRED
from webhook.model.spelling import squashed, within


class ListOf(NamedTuple):
    """Describes a list whose items are mappings."""

    item: "Type"


# Each key with the type of its value. None is a value with no fixed keys inside.
Type = Mapping[str, "Type | ListOf | None"]


def _leaves(names: str) -> Type:
    return dict.fromkeys(names.split())


_REQUIREMENTS = ListOf(_leaves("key operator values"))
_TERM: Type = {"matchExpressions": _REQUIREMENTS, "matchFields": _REQUIREMENTS}
_NODE_SELECTOR: Type = {"nodeSelectorTerms": ListOf(_TERM)}
LABEL_SELECTOR: Type = {"matchLabels": None, "matchExpressions": _REQUIREMENTS}
POD_TERM: Type = {
    **dict.fromkeys(("labelSelector", "namespaceSelector"), LABEL_SELECTOR),
    **_leaves("namespaces topologyKey matchLabelKeys mismatchLabelKeys"),
}
CONSTRAINT: Type = {
    "labelSelector": LABEL_SELECTOR,
    **_leaves("maxSkew topologyKey whenUnsatisfiable minDomains nodeAffinityPolicy nodeTaintsPolicy matchLabelKeys"),
}
_POD_AFFINITY: Type = {REQUIRED: ListOf(POD_TERM), PREFERRED: ListOf({"weight": None, "podAffinityTerm": POD_TERM})}
_AFFINITY: Type = {
    "nodeAffinity": {REQUIRED: _NODE_SELECTOR, PREFERRED: ListOf({"weight": None, "preference": _TERM})},
    "podAntiAffinity": _POD_AFFINITY,
    "podAffinity": _POD_AFFINITY,
}
ROLES: Type = {
    "affinity": _AFFINITY,
    **_AFFINITY,
    "nodeSelector": None,
    "topologySpreadConstraints": ListOf(CONSTRAINT),
    "tolerations": ListOf(_leaves("key operator value effect tolerationSeconds")),
    "nodeSelectorTerm": _TERM,
    "volumeNodeAffinity": {"required": _NODE_SELECTOR},
}

# No other field of a pod, a workload or a volume has one of these names, or a name near one.
HEADINGS = (*_AFFINITY, "affinity", "nodeSelector", "topologySpreadConstraints", "tolerations")
DISTINCTIVE = (*HEADINGS, REQUIRED, PREFERRED, "nodeSelectorTerms")

POD_SPEC_KEYS = frozenset(
    _leaves(
        "activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy enableServiceLinks "
        "ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers hostname hostnameOverride "
        "imagePullSecrets initContainers nodeName nodeSelector os overhead preemptionPolicy priority priorityClassName "
        "readinessGates resourceClaims resources restartPolicy runtimeClassName schedulerName schedulingGates "
        "securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain "
        "terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes"
    )
)

# Slips that are more than a few letters away. Each counts only where its key is one of the candidates.
_SLIPS: dict[str, tuple[str, ...]] = {
    "antiaffinity": ("podAntiAffinity",),
    "tolerances": ("tolerations",),
    "topologyspread": ("topologySpreadConstraints",),
    "topologyconstraints": ("topologySpreadConstraints",),
    "selector": ("labelSelector",),
    "podselector": ("labelSelector",),
    "labels": ("matchLabels",),
    "expressions": ("matchExpressions",),
    "podantiaffinityterm": ("podAffinityTerm",),
    "preference": ("podAffinityTerm",),
    "podaffinityterm": ("preference",),
}
_NESTED = (dict, list)


def site_type(fields: Fields) -> Type:
    """Returns the keys that lead from a site to its placement, as a type."""
    root: dict[str, Any] = {}
    for role, keys in fields.items():
        if keys:
            parent = root
            for key in keys[:-1]:
                parent = parent.setdefault(key, {})
            parent[keys[-1]] = ROLES[role]
    return root


@lru_cache(maxsize=4096)
def meant(key: str, candidates: tuple[str, ...], most: int = 2) -> str:
    """Returns the candidate that a key is, or misspells by at most `most` letters, or else an empty string."""
    word = squashed(key)
    for edits in range(most + 1):
        for name in candidates:
            if edits <= (1 if len(name) < 8 else 2) and within(word, name.lower(), edits):
                return name
    if most < 2:
        return ""
    slips = _SLIPS.get(word, ())
    if word.startswith(("requiredduring", "requireduring", "prefer")) and "during" in word:
        slips = (PREFERRED,) if word[0] == "p" else (REQUIRED, "required")
    elif word in ("required", "preferred") and "affinity" not in candidates:
        slips = (PREFERRED if word[0] == "p" else REQUIRED,)
    return next((name for name in slips if name in candidates), "")


@lru_cache(maxsize=4096)
def heading(key: str) -> str:
    return meant(key, DISTINCTIVE)


def conforms(value: Any, expected: Type | ListOf | None) -> bool:
    """Says whether every key inside a value belongs to the expected type."""
    if isinstance(expected, ListOf):
        return type(value) is not list or all(conforms(item, expected.item) for item in value)
    if expected is not None and type(value) is dict:
        for key, inner in value.items():
            if key not in expected or (expected[key] is not None and not conforms(inner, expected[key])):
                return False
    return True


def has_heading(value: Any) -> bool:
    """Says whether a placement key may be somewhere inside a value, which is quicker than finding where."""
    if type(value) is dict:
        for key, inner in value.items():
            if type(inner) in _NESTED and key != "managedFields" and (heading(key) or has_heading(inner)):
                return True
        return "nodeName" in value
    return type(value) is list and any(map(has_heading, value))


class SchemaLevel(NamedTuple):
    """Holds one of the mappings on the way from a site down to a key, with the type that it should have."""

    path: Path
    value: Any
    type: Type


def right_place(key: str, value: Any, levels: Iterable[SchemaLevel]) -> str:
    """Returns the likeliest right path for a key, looking under each level in turn, or else an empty string."""
    for level in levels:
        if routes := list(_routes(level.type, level.value, key, value)):
            return f"{dotted(level.path)}.{max(routes, key=lambda route: route[0])[1]}".removeprefix(".")
    return ""


def _routes(holder: Type, present: Any, key: str, value: Any) -> Iterator[tuple[tuple[int, int, int], str]]:
    """Yields each path at which a key is allowed, after its rank.

    A path ranks higher if the value has the right shape there, then if the file already has its parents, and then if it
    is short.
    """
    for name, inner in holder.items():
        if name == key:
            yield (_fit(inner, value), 0, 0), name
        elif inner is not None:
            child, written = mapping(present).get(name), name in mapping(present)
            merit = 2 if written and child is None else written  # a parent left empty has lost its children
            if isinstance(inner, ListOf):
                name, inner, child = name + "[*]", inner.item, next(iter(sequence(child)), None)
            for (fit, parents, shortness), rest in _routes(inner, child, key, value):
                yield (fit, parents + merit, shortness - 1), f"{name}.{rest}"


def _fit(expected: "Type | ListOf | None", value: Any) -> int:
    if isinstance(expected, ListOf):
        return _fit(expected.item, value[0]) if isinstance(value, list) and value else 0
    return len(expected.keys() & value.keys()) if expected and isinstance(value, dict) else 0
