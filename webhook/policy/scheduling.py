"""The policy's keys for predicting the scheduler."""

from typing import Any, NamedTuple

from webhook.model import labels
from webhook.model.paths import Obj, show
from webhook.model.selectors import Requirement, Selector
from webhook.model.versions import Version, parse_version
from webhook.policy import schema

KEYS = ("hardPodAffinityWeight", "kubernetesVersion", "scheduling")
_SECTION = ("warnAtAdmission", "budgetMilliseconds", "extendedResourceToleration", "nodePools", "maxSnapshotAgeDays")
_UNLIMITED = 1_000_000


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class NodePool(NamedTuple):
    """Nodes that an autoscaler can add."""

    name: str
    labels: Selector  # what the labels of each node meet
    taints: tuple[Taint, ...] = ()
    allocatable: tuple[tuple[str, int], ...] = ()  # in thousandths; none means that any size can be had
    max_nodes: int = _UNLIMITED


class SchedulingPolicy(NamedTuple):
    hard_pod_affinity_weight: int = 1
    warn_at_admission: bool = True
    budget_milliseconds: int = 80  # so that no review holds a worker for 100
    extended_resource_toleration: bool = False
    node_pools: tuple[NodePool, ...] = ()
    kubernetes_version: Version | None = None
    max_snapshot_age_days: int = 30
    hides_other_namespaces: bool = False  # no key of the file: the monitor sets it, for the messages of its Events


def parse(raw: Obj) -> SchedulingPolicy:
    section = schema.section(raw.get("scheduling"), "scheduling", _SECTION)
    budget, days = SchedulingPolicy().budget_milliseconds, SchedulingPolicy().max_snapshot_age_days
    return SchedulingPolicy(
        hard_pod_affinity_weight=schema.integer(raw.get("hardPodAffinityWeight"), "hardPodAffinityWeight", 1, 0, 100),
        warn_at_admission=schema.boolean(section.get("warnAtAdmission"), "scheduling.warnAtAdmission", True),
        budget_milliseconds=schema.integer(
            section.get("budgetMilliseconds"), "scheduling.budgetMilliseconds", budget, 1, 5000
        ),
        extended_resource_toleration=schema.boolean(
            section.get("extendedResourceToleration"), "scheduling.extendedResourceToleration"
        ),
        node_pools=tuple(_pool(*entry) for entry in schema.entries(section.get("nodePools"), "scheduling.nodePools")),
        kubernetes_version=_version(raw.get("kubernetesVersion")),
        max_snapshot_age_days=schema.integer(
            section.get("maxSnapshotAgeDays"), "scheduling.maxSnapshotAgeDays", days, 1, _UNLIMITED
        ),
    )


def _version(value: Any) -> Version | None:
    if value is None:
        return None
    # YAML reads a bare 1.30 as 1.3, and nobody means Kubernetes 1.3.
    version = parse_version(f"{value:.2f}" if isinstance(value, float) else str(value))
    if version is None:
        raise schema.PolicyError(f'kubernetesVersion: must be a version such as "1.34", not {show(value)}')
    return version


def _pool(value: Any, where: str) -> NodePool:
    raw = schema.section(value, where, ("name", "labels", "taints", "allocatable", "maxNodes"))
    return NodePool(
        schema.string(raw.get("name"), f"{where}.name"),
        tuple(_label(*entry) for entry in _pairs(raw.get("labels"), f"{where}.labels")),
        tuple(_taint(*entry) for entry in schema.entries(raw.get("taints"), f"{where}.taints")),
        tuple(_amount(*entry) for entry in _pairs(raw.get("allocatable"), f"{where}.allocatable")),
        schema.integer(raw.get("maxNodes"), f"{where}.maxNodes", _UNLIMITED, 1, _UNLIMITED),
    )


def _pairs(value: Any, where: str) -> list[tuple[str, Any, str]]:
    pairs = schema.section(value, where, value if isinstance(value, dict) else ())
    for key in pairs:
        if not isinstance(key, str) or not labels.is_key(key):
            raise schema.PolicyError(f"{where}: {show(key)} is not a valid key")
    return [(key, inner, f"{where}.{key}") for key, inner in pairs.items()]


def _label(key: str, value: Any, where: str) -> Requirement:
    values = value if isinstance(value, list) else [value]
    if not values or not all(isinstance(label_value, str) and labels.is_value(label_value) for label_value in values):
        raise schema.PolicyError(f"{where}: must be a label value in quotes, or a list of them, not {show(value)}")
    return Requirement(key, "In", tuple(values))


def _taint(value: Any, where: str) -> Taint:
    raw = schema.section(value, where, Taint._fields)
    return Taint(
        schema.string(raw.get("key"), f"{where}.key"),
        "" if raw.get("value") in (None, "") else schema.string(raw["value"], f"{where}.value"),
        schema.choice(raw.get("effect"), f"{where}.effect", ("NoSchedule", "NoExecute", "PreferNoSchedule")),
    )


def _amount(resource: str, value: Any, where: str) -> tuple[str, int]:
    from webhook.model.amounts import parse_amount  # it imports `decimal`, which every `berth check` would wait for

    amount = parse_amount(value)
    if amount is None or value is None:
        raise schema.PolicyError(f"{where}: must be a quantity such as 4, 500m or 16Gi, not {show(value)}")
    return resource, amount
