"""Finds a node label that Kubernetes or a cloud sets, asked for with a key or a value that it never has."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from webhook.model import labels
from webhook.model.findings import WARNING, Problem
from webhook.model.paths import Obj, Path, dig, mapping, sequence, show
from webhook.model.sites import Part, Site
from webhook.model.spelling import squashed, within
from webhook.policy import Policy
from webhook.rules.rule import NODE_LABELS, Rule

_OS, _ARCH = "kubernetes.io/os", "kubernetes.io/arch"

# Every value that a label takes, the usual ones first. The kubelet writes Go's names for a system and a processor.
_VALUES = {
    _OS: ("linux", "windows", "darwin", "freebsd"),
    _ARCH: ("amd64", "arm64", "arm", "ppc64le", "s390x", "riscv64", "386", "ppc64", "loong64", "mips64le"),
    "karpenter.sh/capacity-type": ("on-demand", "spot", "reserved"),
    "eks.amazonaws.com/capacityType": ("ON_DEMAND", "SPOT", "CAPACITY_BLOCK"),
}
_OTHER_NAMES = {"x8664": "amd64", "x64": "amd64", "aarch64": "arm64", "armv7": "arm", "armv7l": "arm", "armhf": "arm"}

_CORE = (labels.HOSTNAME, labels.ZONE, labels.REGION, labels.INSTANCE_TYPE, _OS, _ARCH)
_KEYS = (
    *_CORE,
    *_VALUES,
    *labels.BETA_TO_GA,
    "node.kubernetes.io/windows-build",
    "karpenter.sh/nodepool",
    *(f"karpenter.k8s.aws/instance-{name}" for name in ("category", "family", "generation", "size")),
    *(f"eks.amazonaws.com/{name}" for name in ("nodegroup", "compute-type")),
    *(f"cloud.google.com/gke-{name}" for name in ("nodepool", "spot", "preemptible", "accelerator")),
    *(f"kubernetes.azure.com/{name}" for name in ("agentpool", "scalesetpriority")),
)
# Kubernetes keeps these prefixes for itself, so one of its own names under the wrong one is nobody's private label.
_CORE_PREFIXES = {
    f"{start}{domain}"
    for start in ("", "topology.", "node.", "beta.", "failure-domain.")
    for domain in ("kubernetes.io", "k8s.io")
}
_CORE_NAMES = {squashed(key.partition("/")[2]): key for key in _CORE}
_CORE_NAMES |= {"host": labels.HOSTNAME, "architecture": _ARCH}


def misspelt(site: Site, policy: Policy) -> Iterator[Problem]:
    if part := site.parts.get("nodeSelector"):
        for key, value in mapping(part.value).items():
            yield from _label((*part.path, key), key, [Part((*part.path, key), value)])
    for path, requirement in _requirements(site):
        if _is_doubtful(mapping(requirement)):
            values = Part(path, requirement).child("values").items()
            yield from _label((*path, "key"), requirement["key"], values)
    for path, key in site.topology_keys():
        if meant_key(key):
            yield from _label((*path, "topologyKey"), key, ())


def _is_doubtful(requirement: Obj) -> bool:
    """Nearly none is, and this costs much less than giving each value its path."""
    if not isinstance(key := requirement.get("key"), str):
        return False
    if possible := _VALUES.get(labels.BETA_TO_GA.get(key, key)):
        return not all(map(possible.__contains__, sequence(requirement.get("values"))))
    return bool(meant_key(key))


def _requirements(site: Site) -> Iterator[tuple[Path, Any]]:
    if site.location.term == "node-pool" and (part := site.parts.get("nodeSelectorTerm")):
        yield from part.items()
    for term in site.required_terms + site.preferred_terms:
        for i, requirement in enumerate(sequence(dig(term.value, "matchExpressions"))):
            yield (*term.path, "matchExpressions", i), requirement


def _label(path: Path, key: str, values: Sequence[Part]) -> Iterator[Problem]:
    if right := meant_key(key):
        yield Problem(path, f"{show(key)} is not a well-known node label; did you mean {right}?", key, f"Use {right}.")
        return
    possible = _VALUES.get(labels.BETA_TO_GA.get(key, key))
    if possible is None:
        return
    listed = {value for _, value in values if value in possible}
    for at, value in values:
        if value in possible or not isinstance(value, str) or not labels.is_value(value):
            continue
        right = _meant_value(value, possible)
        # `In [amd64, x86_64]` covers both spellings on purpose, and an unknown value beside a real one does no harm.
        if right in listed or (listed and not right):
            continue
        if right:
            yield Problem(at, f"{key} is never {show(value)}; did you mean {right}?", value, f"Use {right}.")
        else:
            yield Problem(at, f"{key} is never {show(value)}", value, f"Use one of {', '.join(possible)}.")


@lru_cache(maxsize=2048)  # a cluster uses few keys
def meant_key(key: str) -> str:
    """Returns the well-known key that this one narrowly misses, or else an empty string.

    Another rule reports a key that is invalid.
    """
    if key in _KEYS or not labels.is_key(key):
        return ""
    prefix, _, name = key.rpartition("/")
    name = squashed(name)
    if prefix in _CORE_PREFIXES and name in _CORE_NAMES:
        return _CORE_NAMES[name]
    for known in _KEYS:
        known_prefix, _, known_name = known.partition("/")
        known_name = squashed(known_name)
        if name == known_name and within(prefix, known_prefix, 2):
            return known
        if prefix == known_prefix and within(name, known_name, 1 if len(known_name) < 8 else 2):
            return known
    return ""


def _meant_value(value: str, possible: tuple[str, ...]) -> str:
    word = _OTHER_NAMES.get(squashed(value), squashed(value))
    for edits in (0, 1):
        for candidate in possible:
            if within(word, squashed(candidate), edits):
                return candidate
    return ""


MISSPELT = Rule(
    "well-known-label-misspelt",
    WARNING,
    "A node label narrowly misses one that Kubernetes, Karpenter or a cloud sets, or asks for a value that such a "
    "label never has. No node carries it, so pods stay Pending or the rule has no effect.",
    "Use the key or the value that the message names.",
    order=160,
    on_site=misspelt,
    roles=NODE_LABELS,
)
