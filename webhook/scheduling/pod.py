"""A pod to be placed, as the API server would store it, and the filters that look at nothing but the node."""

from typing import Any, NamedTuple

from webhook.model.paths import Obj, Path, dig, sequence, show, text
from webhook.model.selectors import Labels, NodeTerm, Requirement, is_live, parse_label_map, parse_node_term
from webhook.model.sites import PREFERRED, REQUIRED
from webhook.policy.scheduling import Taint
from webhook.scheduling.faults import Refused
from webhook.scheduling.load import Amounts, amounts, load_of
from webhook.scheduling.mounts import mounts_of
from webhook.scheduling.nodes import FILTERING, Mask, union
from webhook.scheduling.residents import Group
from webhook.scheduling.scene import Scene
from webhook.scheduling.terms import spreads_of, terms_of

NODE_AFFINITY = ("affinity", "nodeAffinity", REQUIRED)
CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_OUTAGES = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_PRESSURES = (*(f"node.kubernetes.io/{what}-pressure" for what in ("disk", "memory", "pid")), CORDON.key)


class Check(NamedTuple):
    """One constraint, and the nodes that pass it."""

    kind: str
    path: Path  # in the workload
    passes: Mask
    subject: Any = None  # what the kind's message needs


class Doubt(NamedTuple):
    """Something that may decide the verdict and cannot be judged."""

    path: Path
    message: str
    total: bool = False  # it may also lift a constraint, so that not even `never` can be proven


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str = ""
    effect: str = ""

    def covers(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class Pod:
    """Raises Refused for a spec that can never become a pod."""

    def __init__(
        self, scene: Scene, namespace: str, labels: Labels, spec: Obj, path: Path, *, stored: bool, daemon: bool
    ) -> None:
        self.group, self.spec, self.path, self.daemon = Group(namespace, labels), spec, path, daemon
        self.doubts = _doubts(spec, path)
        self.node_name = text(spec.get("nodeName"))
        runtime = {} if stored else self._runtime_class(scene)
        overhead = spec.get("overhead") or dig(runtime, "overhead", "podFixed")
        try:
            self.load = load_of({**spec, "overhead": overhead}, None, {} if stored else _defaults(scene, namespace))
        except Refused as fault:
            raise Refused((*path, *fault.path), fault.message) from None
        self.mounts = mounts_of(spec.get("volumes"))
        self.terms = terms_of(spec.get("affinity"), namespace, labels, stored=stored)
        self.spreads = spreads_of(spec, namespace, labels, stored=stored)
        self.selector = self._selector(spec.get("nodeSelector"), dig(runtime, "scheduling", "nodeSelector"))
        self.node_terms = self._node_terms()
        self.preferred = [
            (parse_node_term(raw.get("preference")), raw["weight"])
            for raw in sequence(dig(spec, "affinity", "nodeAffinity", PREFERRED))
            if type(dig(raw, "weight")) is int
        ]
        self.tolerations = self._tolerations(scene, runtime)
        for role, terms in (("podAffinity", self.terms.affinity), ("podAntiAffinity", self.terms.anti)):
            if keyless := [i for i, term in enumerate(terms) if not term.key]:
                raise Refused(self.term_path(role, keyless[0]), "the term has no topologyKey", ruled=True)
        self._filter(scene)

    def term_path(self, role: str, position: int) -> Path:
        return (*self.path, "affinity", role, REQUIRED, position)

    def tolerates(self, taint: Taint) -> bool:
        return taint.effect not in FILTERING or any(toleration.covers(taint) for toleration in self.tolerations)

    def _filter(self, scene: Scene) -> None:
        nodes, at = scene.nodes, self.path
        self.checks = [Check("node-label", path, nodes.meeting(r), r) for path, r in self.selector]
        self.checks += self._affinity_checks(scene)
        self.selected = intersection(self.checks, nodes.all)
        bypasses = bool(self.node_name) and not self.daemon
        if self.node_name:
            self.checks.insert(0, Check("node-name", (*at, "nodeName"), nodes.named(self.node_name), self.node_name))
        if bypasses:  # no scheduler sees it, and the kubelet minds neither other pods' labels nor NoSchedule
            self.spreads = ()
        self.bypasses = bypasses
        if nodes.cordoned and not bypasses and not self.tolerates(CORDON):
            self.checks.append(Check("cordon", (*at, "tolerations"), nodes.all & ~nodes.cordoned))
        repelling: dict[tuple[str, str], list[Taint]] = {}
        for taint in sorted(nodes.taints):
            if not self.tolerates(taint) and not (bypasses and taint.effect == "NoSchedule"):
                repelling.setdefault((taint.key, taint.effect), []).append(taint)
        self.untainted = nodes.all
        for taints in repelling.values():
            tainted = union(nodes.taints[taint] for taint in taints)
            self.untainted &= ~tainted
            if taints != [CORDON] or tainted & ~nodes.cordoned:  # a cordon shows as both
                self.checks.append(Check("taint", (*at, "tolerations"), nodes.all & ~tainted, taints))
        self.mask = intersection(self.checks, nodes.all)

    def _affinity_checks(self, scene: Scene) -> list[Check]:
        """A lone term is judged a requirement at a time, which says more."""
        nodes, terms, at = scene.nodes, self.node_terms, (*self.path, *NODE_AFFINITY)
        if terms is None:
            return []
        if len(terms) > 1 or terms[0].fields or not is_live(terms[0]):
            return [Check("node-affinity", at, nodes.matching(terms), terms)]
        at = (*at, "nodeSelectorTerms", 0, "matchExpressions")
        return [Check("node-label", (*at, i), nodes.meeting(r), r) for i, r in enumerate(terms[0].expressions)]

    def _runtime_class(self, scene: Scene) -> Obj:
        name, path = text(self.spec.get("runtimeClassName")), (*self.path, "runtimeClassName")
        found = scene.cluster.get("RuntimeClass", name) if name else {}
        if found is None and scene.complete("RuntimeClass"):
            raise Refused(path, f"RuntimeClass {show(name)} does not exist")
        if found is None:
            message = f"RuntimeClass {show(name)} is not in the snapshot; it may add overhead, selectors or tolerations"
            self.doubts.append(Doubt(path, message, total=True))
        return found or {}

    def _selector(self, own: Any, from_runtime: Any) -> list[tuple[Path, Requirement]]:
        at = (*self.path, "nodeSelector")
        selector = parse_label_map(own)
        if selector is None:
            raise Refused(at, f"{show(own)} is not a mapping of label keys to values in quotes", ruled=True)
        added = [
            ((*self.path, "runtimeClassName"), r) for r in parse_label_map(from_runtime) or () if r not in selector
        ]
        return [*(((*at, r.key), r) for r in selector), *added]

    def _node_terms(self) -> list[NodeTerm] | None:
        required = dig(self.spec, *NODE_AFFINITY)
        if required is None:
            return None
        terms = [parse_node_term(term) for term in sequence(dig(required, "nodeSelectorTerms"))]
        if not terms or not all(term.well_formed for term in terms):
            raise Refused((*self.path, *NODE_AFFINITY), "the terms are missing or malformed", ruled=True)
        return terms

    def _tolerations(self, scene: Scene, runtime: Obj) -> list[Toleration]:
        written = [*sequence(self.spec.get("tolerations")), *sequence(dig(runtime, "scheduling", "tolerations"))]
        found = [Toleration(*(text(dig(raw, field)) for field in Toleration._fields)) for raw in written]
        for key in _OUTAGES:  # the API server adds these, unless the pod speaks of them
            if self.daemon or not any(t.key in ("", key) and t.effect in ("", "NoExecute") for t in found):
                found.append(Toleration(key, "Exists", effect="NoExecute"))
        keys = list(_PRESSURES) if self.daemon else [CORDON.key] if scene.uncordoned else []
        if self.daemon and self.spec.get("hostNetwork") is True:
            keys.append("node.kubernetes.io/network-unavailable")
        if scene.policy.extended_resource_toleration:
            keys += [resource for resource, _ in self.load.requests if "/" in resource]
        return found + [Toleration(key, "Exists", effect="NoSchedule") for key in keys]


def intersection(checks: list[Check], mask: Mask) -> Mask:
    for check in checks:
        mask &= check.passes
    return mask


def _defaults(scene: Scene, namespace: str) -> Amounts:
    """What a LimitRange gives a container that asks for nothing."""
    defaults: Amounts = {}
    for (space, _), limit_range in scene.cluster.objects("LimitRange").items():
        for limit in sequence(dig(limit_range, "spec", "limits")) if space == namespace else ():
            if dig(limit, "type") == "Container":
                for field in ("defaultRequest", "default", "max", "min"):
                    defaults = amounts(limit.get(field), ()) | defaults
    return defaults


def _doubts(spec: Obj, path: Path) -> list[Doubt]:
    doubts = []
    scheduler = spec.get("schedulerName") or "default-scheduler"
    if scheduler != "default-scheduler" and not spec.get("nodeName"):
        message = f"scheduler {show(scheduler)} places these pods, and only the default scheduler is modelled"
        doubts.append(Doubt((*path, "schedulerName"), message, total=True))
    if gates := [dig(gate, "name") for gate in sequence(spec.get("schedulingGates"))]:
        message = f"scheduling gates {show(gates)} hold the pod back, and whoever lifts them may change its placement"
        doubts.append(Doubt((*path, "schedulingGates"), message, total=True))
    if spec.get("resourceClaims"):
        doubts.append(
            Doubt((*path, "resourceClaims"), "resource claims (dynamic resource allocation) are not modelled")
        )
    return doubts
