"""What the replicas of a workload share."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from webhook.model.owners import Owner
from webhook.model.paths import Obj, Path, dig, sequence, show, text
from webhook.model.selectors import (
    Labels,
    NodeTerm,
    Requirement,
    parse_label_map,
    parse_node_term,
    parse_plain_int,
)
from webhook.model.sites import PREFERRED, REQUIRED
from webhook.policy.scheduling import Taint
from webhook.scheduling.errors import Refused, Uncertainty
from webhook.scheduling.state.nodes import FILTERING, NodeIndex, NodeSet, is_condition, union
from webhook.scheduling.state.requests import Amounts
from webhook.scheduling.state.terms import Terms

T = TypeVar("T")

NODE_AFFINITY = ("affinity", "nodeAffinity", REQUIRED)


class WorkloadId(NamedTuple):
    """Names a workload of the input within its namespace. A custom resource may have several groups of pods."""

    kind: str
    name: str
    group: str = ""

    def __str__(self) -> str:
        return f"{self.kind}/{self.name} ({self.group})" if self.group else f"{self.kind}/{self.name}"


class Toleration(NamedTuple):
    """One item of a pod's tolerations."""

    key: str
    operator: str
    value: str
    effect: str
    seconds: int | None

    def covers(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            number, bound = parse_plain_int(taint.value), parse_plain_int(self.value)
            if number is None or bound is None:
                return False
            return number > bound if self.operator == "Gt" else number < bound
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class TemplateInfo:
    """The labels and the spec that some pods have in common, as the API server stores them.

    Requests and terms bear on other pods, so they are parsed at once. The rest bears only on where these pods may go.
    It is parsed when it is first asked for, which for most running pods is never. Templates are compared by identity.
    """

    # A template that a workload is yet to make pods from sets these.
    path: Path = ("spec",)  # of the spec, in the workload
    made_for: WorkloadId | None = None  # None for the cluster's own pods
    stored = True  # its matchLabelKeys have been merged
    added_selector: tuple[tuple[Path, Requirement], ...] = ()  # what admission adds to the nodeSelector, and for what
    sources: Mapping[Path, str] = {}  # for each field that is not in the manifest, what adds it
    resizes: tuple[str, ...] = ()  # sentences on what makes the requests differ from the manifest's
    uncertainties: tuple[Uncertainty, ...] = ()
    notes: tuple[str, ...] = ()
    # Stored pods in these phases have a template apart from their siblings'.
    terminating = False
    ended = False

    def __init__(
        self, namespace: str, labels: Labels, spec: Obj, owner: Owner | None, requests: Amounts, terms: Terms
    ) -> None:
        self.namespace, self.labels, self.spec, self.owner = namespace, labels, spec, owner
        self.requests, self.terms = requests, terms
        self.written = spec  # before admission
        self.has_mounts = False
        self.priority: int = spec["priority"] if type(spec.get("priority")) is int else 0
        self.daemon = owner is not None and owner.kind == "DaemonSet"
        # A DaemonSet's pod and a static pod stay on their node for as long as it exists.
        self.permanent = self.daemon or (owner is not None and owner.kind == "Node")
        self._parsed: dict[Any, Any] | None = None

    def parsed(self, parse: Callable[["TemplateInfo"], T]) -> T:
        """What a plugin reads of the spec, read once."""
        if self._parsed is None:
            self._parsed = {}
        if parse not in self._parsed:
            self._parsed[parse] = parse(self)
        found: T = self._parsed[parse]
        return found

    @property
    def node_name(self) -> str:
        return text(self.spec.get("nodeName"))

    @property
    def bypasses_scheduler(self) -> bool:
        return bool(self.spec.get("nodeName")) and not self.daemon

    @property
    def may_preempt(self) -> bool:
        return self.spec.get("preemptionPolicy") != "Never" and not self.bypasses_scheduler

    def as_terminating(self) -> "TemplateInfo":
        other = copy.copy(self)
        other.terminating, other.permanent = True, False
        return other

    def source_of(self, path: Path) -> str:
        """Returns what adds this field to the pods, or an empty string if their manifest has it."""
        return next((source for added, source in self.sources.items() if path[: len(added)] == added), "")

    def term_path(self, role: str, position: int) -> Path:
        return (*self.path, "affinity", role, REQUIRED, position)

    @cached_property
    def node_selector(self) -> list[tuple[Path, Requirement]]:
        at, written = (*self.path, "nodeSelector"), self.spec.get("nodeSelector")
        selector = parse_label_map(written)
        if selector is None:
            raise Refused(at, f"{show(written)} is not a mapping of label keys to values in quotes", ruled=True)
        added = [(path, requirement) for path, requirement in self.added_selector if requirement not in selector]
        return [*(((*at, requirement.key), requirement) for requirement in selector), *added]

    @cached_property
    def node_terms(self) -> list[NodeTerm] | None:
        """The required ones, or None where there is no such affinity."""
        required = dig(self.spec, *NODE_AFFINITY)
        if required is None:
            return None
        terms = [parse_node_term(term) for term in sequence(dig(required, "nodeSelectorTerms"))]
        if not terms or not all(term.well_formed for term in terms):
            raise Refused((*self.path, *NODE_AFFINITY), "the terms are missing or malformed", ruled=True)
        return terms

    @cached_property
    def preferred_node_terms(self) -> list[tuple[NodeTerm, int]]:
        """Each preferred term of the node affinity, with its weight."""
        written = sequence(dig(self.spec, "affinity", "nodeAffinity", PREFERRED))
        weighted = (raw for raw in written if type(dig(raw, "weight")) is int)
        return [(parse_node_term(raw.get("preference")), raw["weight"]) for raw in weighted]

    @cached_property
    def hard_spreads(self) -> list[tuple[Path, Obj]]:
        """The topology spread constraints that filter, as written."""
        written = enumerate(sequence(self.spec.get("topologySpreadConstraints")))
        at = (*self.path, "topologySpreadConstraints")
        return [((*at, i), raw) for i, raw in written if dig(raw, "whenUnsatisfiable") == "DoNotSchedule"]

    @cached_property
    def tolerations(self) -> list[Toleration]:
        found = []
        for raw in sequence(self.spec.get("tolerations")):
            key, operator, value, effect = (text(dig(raw, field)) for field in Toleration._fields[:4])
            seconds = dig(raw, "tolerationSeconds")
            found.append(Toleration(key, operator, value, effect, seconds if type(seconds) is int else None))
        return found

    def tolerates(self, taint: Taint) -> bool:
        return taint.effect not in FILTERING or any(toleration.covers(taint) for toleration in self.tolerations)

    def selected_nodes(self, nodes: NodeIndex) -> NodeSet:
        """Those that meet its nodeSelector and its required node affinity."""
        found = nodes.all if self.node_terms is None else nodes.matching(self.node_terms)
        for _, requirement in self.node_selector:
            found &= nodes.meeting(requirement)
        return found

    def meant_nodes(self, nodes: NodeIndex) -> NodeSet:
        """Those that it selects and that are not reserved for others, even if they are cordoned or unwell now."""
        reserved = (taint for taint in nodes.taints if not is_condition(taint) and not self.tolerates(taint))
        return self.selected_nodes(nodes) & ~union(map(nodes.taints.__getitem__, reserved))

    def tolerated_nodes(self, nodes: NodeIndex) -> NodeSet:
        return nodes.all & ~union(tainted for taint, tainted in nodes.taints.items() if not self.tolerates(taint))
