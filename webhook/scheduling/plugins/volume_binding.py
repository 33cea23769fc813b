"""Models VolumeBinding (volumebinding/volume_binding.go and binder.go).

Upstream waits for a claim with Immediate binding to be bound. A claim that the input brings has had no chance yet, so
it is judged as if its volume will be made where the pod can go.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache, partial
from typing import NamedTuple

from webhook.model import labels
from webhook.model.amounts import describe_amount, parse_amount
from webhook.model.annotations import BIND_COMPLETED, SELECTED_NODE
from webhook.model.cluster import Key
from webhook.model.paths import Obj, Path, dig, mapping, show, text
from webhook.model.selectors import NodeTerm
from webhook.model.storage import class_of
from webhook.scheduling.errors import Refused, Uncertainty
from webhook.scheduling.framework.bound_volumes import BoundVolume
from webhook.scheduling.framework.constraints import Case, Constraint, Explains, Stage
from webhook.scheduling.framework.edits import Cost, Edit, changed
from webhook.scheduling.framework.filters import Reserves
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    Bounds,
    LocalFilter,
    NodeKey,
    any_node,
)
from webhook.scheduling.framework.wording import spelled_terms
from webhook.scheduling.state.claims import ClaimUse, claims_of
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.storage import affinity_of
from webhook.scheduling.state.supply import Supply, capacities_of, nodes_of, supply_for
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.volume_affinity import migrated_terms, nodes_for
from webhook.volumes.topology import TERMS_PATH, terms_of

_CLAIM, _VOLUME = "PersistentVolumeClaim", "PersistentVolume"


class _Unbound(NamedTuple):
    key: Key
    path: Path
    size: int
    supply: Supply
    private: bool
    obj: Obj
    unseen: str  # what might give it a volume beyond the supply, and is not in the snapshot


@dataclass
class _Needs:
    """Holds what one pod's claims ask of a node."""

    nodes: NodeSet
    constraints: list[Constraint] = field(default_factory=list)
    unbound: list[_Unbound] = field(default_factory=list)  # the smallest first, as the scheduler matches them
    node_terms: list[tuple[NodeTerm, ...]] = field(default_factory=list)
    uncertainties: list[Uncertainty] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def require(self, constraint: Constraint) -> None:
        self.constraints.append(constraint)
        self.nodes &= constraint.passes


class VolumeBinding(LocalFilter, Reserves, Explains, NewNodes):
    """The node must meet each bound volume's affinity, and each unbound claim must be able to get a volume there."""

    def __init__(self, cycle: Handle) -> None:
        super().__init__(cycle)
        self._needs = cache(self._read)

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return template.has_mounts

    def pinned(self, pod: PodInfo) -> NodeSet:
        return self._needs(pod).nodes

    def fits(self, pod: PodInfo, node: NodeInfo) -> bool:
        return self._unmet(pod, node, {}) is None

    def reserve(self, pod: PodInfo, node: NodeInfo, placed: PodInfo) -> None:
        if self._needs(pod).unbound:
            placed.bindings = bindings = dict[Key, str]()
            self._unmet(pod, node, bindings)

    def bounds(self, pods: Sequence[PodInfo]) -> Bounds:
        """Bounds the replicas by their private claims that only an existing free volume can meet."""
        is_taken, taken_by = self.state.is_taken, self.state.volume_taken_by
        each = [Counter(c.supply for c in self._needs(p).unbound if c.private and not taken_by(c.key)) for p in pods]
        needed = {s: least for s in each[0] if not s.dynamic and (least := min(counts[s] for counts in each))}

        def on(node: NodeInfo) -> int:
            return min(sum(not is_taken(v.name) for v in s.on(node)) // count for s, count in needed.items())

        @cache
        def free() -> list[tuple[list[NodeSet], int]]:
            return [([v.nodes for v in s.volumes if not is_taken(v.name)], count) for s, count in needed.items()]

        def within(nodes: NodeSet) -> int:
            return min(sum(bool(reach & nodes) for reach in volumes) // count for volumes, count in free())

        return Bounds(per_node=partial(map, on), within=within) if needed else Bounds()

    def pod_key(self, pod: PodInfo) -> Hashable:
        return tuple(
            (claim.supply, claim.size, self.state.volume_taken_by(claim.key)) for claim in self._needs(pod).unbound
        )

    def node_key(self, pods: Sequence[PodInfo]) -> NodeKey | None:
        return None if any(supply.volumes for supply in self._supplies(pods)) else any_node

    def hides_choices(self, pods: Sequence[PodInfo]) -> bool:
        return any(supply.overlapping for supply in self._supplies(pods))

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        needs = self._needs(pod)
        yield from needs.constraints
        failing: dict[Key, NodeSet] = dict.fromkeys((claim.key for claim in needs.unbound), 0)
        if needs.unbound:
            self.state.tick()
            for node in self.nodes.each(self.nodes.all):
                if unmet := self._unmet(pod, node, {}):
                    failing[unmet.key] |= node.bit
        for claim in needs.unbound:
            yield _NoVolume(self.cycle, claim.path, self.nodes.all & ~failing[claim.key], claim)

    def uncertainties(self, pod: PodInfo) -> list[Uncertainty]:
        return self._needs(pod).uncertainties

    def notes(self, pod: PodInfo) -> list[str]:
        return self._needs(pod).notes

    def node_terms(self, pod: PodInfo) -> list[tuple[NodeTerm, ...]]:
        return self._needs(pod).node_terms

    def fails_on_any_node(self, pods: Sequence[PodInfo]) -> bool:
        return any(constraint.beyond_nodes for pod in pods for constraint in self._needs(pod).constraints)

    def needs_more_than_a_node(self, pod: PodInfo) -> bool:
        """Says whether a claim needs a volume of a kind that is set up along with a node."""
        static = [claim.supply for claim in self._needs(pod).unbound if not claim.supply.dynamic]
        return any(supply.volumes or self.state.get("StorageClass", supply.storage_class) for supply in static)

    def doubt_of_failure(self, pod: PodInfo) -> Uncertainty | None:
        """Returns a doubt if a node fails for want of a volume, and the snapshot may not show one that would do."""
        if any(claim.unseen for claim in self._needs(pod).unbound):
            for node in self.nodes.each(self.cycle.reach()):
                if (claim := self._unmet(pod, node, {})) and claim.unseen:
                    return Uncertainty(claim.path, claim.unseen)
        return None

    def _supplies(self, pods: Sequence[PodInfo]) -> set[Supply]:
        return {claim.supply for pod in pods for claim in self._needs(pod).unbound}

    def _unmet(self, pod: PodInfo, node: NodeInfo, bindings: dict[Key, str]) -> _Unbound | None:
        """Returns the first claim that can get no volume on the node. The others' volumes go into `bindings`."""
        state = self.state
        for claim in self._needs(pod).unbound:
            if (taken := state.volume_taken_by(claim.key)) and (offer := state.storage.offer(taken)):
                if not nodes_of(state, offer) & node.bit:
                    return claim
                continue
            for volume in claim.supply.on(node):
                if not state.is_taken(volume.name) and volume.name not in bindings.values():
                    bindings[claim.key] = volume.name
                    break
            else:
                if not claim.supply.provisioned & node.bit:
                    return claim
        return None

    def _read(self, pod: PodInfo) -> _Needs:
        needs = _Needs(self.nodes.all)
        for use in claims_of(self.state, pod):
            name = show(use.key[1])
            if use.repeated:
                self._read_repeated(needs, use)
            elif use.obj is None:
                missing = "may be bound already" if use.hidden else "is neither in the snapshot nor in the input"
                self._lacks(needs, use, _CLAIM, f"claim {name} {missing}")
            elif not use.usable:
                needs.require(self._no_claim(use, f"claim {name} is being deleted, or has lost its volume"))
            elif use.volume_name:
                self._read_bound(needs, use)
            else:
                self._read_unbound(needs, use, use.obj)
        needs.unbound.sort(key=lambda claim: claim.size)
        return needs

    def _read_repeated(self, needs: _Needs, use: ClaimUse) -> None:
        """Reads a claim that is mounted again. The scheduler looks for a volume once for each mount."""
        if use.obj and any(claim.key == use.key for claim in needs.unbound):
            again = use.key[0], f"{use.key[1]} (mounted again as volume {use.path[-1]})"
            self._read_unbound(needs, use._replace(key=again, private=False), use.obj)

    def _read_bound(self, needs: _Needs, use: ClaimUse) -> None:
        done = dig(use.obj, "metadata", "annotations", BIND_COMPLETED) is not None
        if self._is_stored(use) and not done and dig(use.obj, "status", "phase") == "Pending":
            self._waits(needs, use)
        volume = self.state.get(_VOLUME, use.volume_name)
        if volume is None:
            self._lacks(needs, use, _VOLUME, f"volume {show(use.volume_name)} of claim {show(use.key[1])} is not found")
            return
        terms = affinity_of(volume)
        if terms is None and nodes_for(self.state, volume) == self.nodes.all:
            return
        migrated = migrated_terms(self.state, volume)
        wanted = [requirement for term in migrated or terms or () for requirement in term.expressions]
        message, passes = f"needs a node with {spelled_terms(migrated or terms or ())}", nodes_for(self.state, volume)
        if migrated:
            message += " (it is in-tree, and its CSI driver puts that key on the nodes)"
        needs.require(
            _Affinity(self.cycle, use.path, passes, use, volume, wanted, position=use.position, message=message)
        )
        if terms is not None and not any(term.fields and not term.expressions for term in terms):
            needs.node_terms.append(tuple(term._replace(fields=()) for term in terms))

    def _read_unbound(self, needs: _Needs, use: ClaimUse, claim: Obj) -> None:
        written = dig(claim, "spec", "resources", "requests", "storage")
        if (size := parse_amount(written)) is None:
            raise Refused(use.path, f"the claim's size {show(written)} is not a quantity such as 10Gi")
        chosen = text(dig(claim, "metadata", "annotations", SELECTED_NODE))
        supply = supply_for(self.state, use.key, claim, node_chosen=bool(chosen))
        unseen = self._unseen(use, claim, supply)
        if unseen and not supply.volumes:
            needs.uncertainties.append(Uncertainty(use.path, unseen))
            return
        mode = dig(self.state.get("StorageClass", supply.storage_class), "volumeBindingMode")
        if mode != "WaitForFirstConsumer" and supply.nodes:
            self._read_immediate(needs, use, supply)
        if supply.unbindable:
            volume = show(supply.volumes[0].name)
            message = f"volume {volume} is reserved for claim {show(use.key[1])}, and lacks its accessModes"
            needs.uncertainties.append(
                Uncertainty(use.path, f"{message}, so the scheduler picks it and it is never bound")
            )
        if chosen:
            message = f"the volume of {show(use.key[1])} is being made for one node"
            passes = self.nodes.named(chosen)
            needs.require(_SelectedNode(self.cycle, use.path, passes, position=use.position, message=message))
        needs.unbound.append(_Unbound(use.key, use.path, size, supply, use.private, claim, unseen))
        needs.nodes &= supply.nodes
        if supply.node_terms is not None:
            needs.node_terms.append(supply.node_terms)

    def _read_immediate(self, needs: _Needs, use: ClaimUse, supply: Supply) -> None:
        template = self.template
        if self._is_stored(use):
            self._waits(needs, use)
        elif supply.nodes & ~template.selected_nodes(self.nodes) or template.terms.anti or template.hard_spreads:
            needs.notes.append(
                f"StorageClass {show(supply.storage_class)} binds at once, with no regard to the pod, so a volume may "
                "land where the pod cannot go. volumeBindingMode: WaitForFirstConsumer avoids that."
            )

    def _unseen(self, use: ClaimUse, claim: Obj, supply: Supply) -> str:
        state, name, class_name = self.state, show(use.key[1]), supply.storage_class
        if ("StorageClass", class_name) in state.known_missing and not state.storage.offers(class_name):
            return ""
        if not state.get("StorageClass", class_name) and class_of(claim) != "" and not state.complete("StorageClass"):
            what = f"StorageClass {show(class_name)}" if class_name else "the default StorageClass"
            return f"claim {name} needs {what}, which is not in the snapshot"
        if not supply.dynamic and not state.complete(_VOLUME):
            why = _why_static(state, class_name)
            return f"claim {name} needs a free volume, since {why}, and the snapshot lists no PersistentVolume"
        return ""

    def _is_stored(self, use: ClaimUse) -> bool:
        """Says whether the claim has been in the cluster, so that the volume controller has had its chance."""
        return use.key in self.state.cluster.objects(_CLAIM) and not self.state.was_put(_CLAIM, use.key)

    def _lacks(self, needs: _Needs, use: ClaimUse, kind: str, message: str) -> None:
        if self.state.complete(kind, use.key[0] if kind == _CLAIM else ""):
            needs.require(self._no_claim(use, message))
        else:
            needs.uncertainties.append(
                Uncertainty(use.path, f"{message}, and the snapshot does not list the kind {kind}")
            )

    def _no_claim(self, use: ClaimUse, message: str) -> Constraint:
        return _NoClaim(self.cycle, use.path, 0, position=use.position, message=message)

    def _waits(self, needs: _Needs, use: ClaimUse) -> None:
        """Records that the scheduler waits for a claim to be bound.

        That may be over in a moment, so the pod is placed all the same, with an uncertainty.
        """
        message = (
            f"claim {show(use.key[1])} is not bound yet, and the scheduler waits until it is; see the claim's events"
        )
        needs.constraints.append(_Waiting(self.cycle, use.path, 0, position=use.position, message=message))
        needs.uncertainties.append(Uncertainty(use.path, message))


def _why_static(state: ClusterState, class_name: str) -> str:
    lack = "has no provisioner" if state.get("StorageClass", class_name) else "does not exist"
    return f"StorageClass {show(class_name)} {lack}" if class_name else "it has no StorageClass"


class _NoClaim(Constraint):
    kind, stage, beyond_nodes = "claim", Stage.VOLUMES, True


class _Waiting(Constraint):
    kind, stage = "waiting", Stage.VOLUMES


class _SelectedNode(Constraint):
    kind, stage = "selected-node", Stage.VOLUMES


class _Affinity(BoundVolume):
    kind = "volume-affinity"

    def edits(self, case: Case) -> Iterator[Edit]:
        yield from self._renamed_keys()
        yield from self._new_claim()

    def _new_claim(self) -> Iterator[Edit]:
        """Yields an edit that gives a member a new claim, but only if its data has already gone with its node."""
        local = self.wanted and all(r.key == labels.HOSTNAME and r.operator == "In" for r in self.wanted)
        owner, (namespace, name) = self.cycle.template.owner, self.use.key
        is_members = owner and owner.kind == "StatefulSet" and name.rpartition("-")[0].endswith(f"-{owner.name}")
        if not local or self.passes or not is_members:
            return
        spec = {key: value for key, value in mapping(dig(self.use.obj, "spec")).items() if key != "volumeName"}
        claim = {"kind": _CLAIM, "metadata": {"namespace": namespace, "name": name}, "spec": spec}
        says = (
            f"if node {show(self.wanted[0].values[0])} is gone for good, delete claim {show(name)} and its pod, "
            "so that this member gets a new claim; it must then recover its data from the others or from a backup"
        )
        yield Edit(Cost.SETTING, says, apply=lambda state: state.put(claim), only_after_the_fact=True)

    def _renamed_keys(self) -> Iterator[Edit]:
        """Yields an edit that renames the volume's beta keys to GA keys, the one change that the API server allows."""
        volume, renamed = self.volume, {}
        for i, term in enumerate(terms_of(volume)):
            for j, wanted in enumerate(term.expressions):
                if newer := labels.BETA_TO_GA.get(wanted.key):
                    volume = changed(volume, (*TERMS_PATH, i, "matchExpressions", j, "key"), newer)
                    renamed[wanted.key] = newer
        if renamed:
            keys = " and ".join(f"{old} to {new}" for old, new in renamed.items())
            says = f"in the nodeAffinity of volume {show(volume['metadata']['name'])}, rename {keys}"
            yield Edit(Cost.TYPO, says, apply=lambda state: state.put({**volume, "kind": _VOLUME}))


@dataclass(eq=False)
class _NoVolume(Constraint):
    kind, stage = "unbound-claim", Stage.ROOM_FOR_VOLUMES
    claim: _Unbound

    def describe(self, focus: NodeSet) -> list[str]:
        state, supply, name = self.cycle.state, self.claim.supply, f"claim {show(self.claim.key[1])}"
        if taken := state.volume_taken_by(self.claim.key):
            return [f"{name} binds to volume {show(taken)}, which is not on {self.failing}"]
        if supply.dynamic:
            cannot = f"StorageClass {show(supply.storage_class)} cannot provision for {self.failing}"
            allowed = focus & (state.nodes.matching(supply.node_terms) if supply.node_terms else state.nodes.all)
            if not allowed:
                return [f"{name}: {cannot}, by its allowedTopologies"]
            room = [size for nodes, size in capacities_of(state, supply.storage_class) if nodes & allowed]
            reports = f"at most {describe_amount('storage', max(room))}" if any(room) else "0" if room else "no"
            needs = f"{name} needs {describe_amount('storage', self.claim.size)}"
            return [f"{needs}, and its driver reports {reports} free capacity (CSIStorageCapacity), so {cannot}"]
        size, why = describe_amount("storage", self.claim.size), _why_static(state, supply.storage_class)
        return [f"{name} finds no free volume of {size} that suits it on {self.failing}, and {why}"]

    def edits(self, case: Case) -> Iterator[Edit]:
        """Yields edits that set the claim's class, if it has none or has one that does not exist."""
        state, claim = self.cycle.state, self.claim
        if claim.supply.volumes or state.get("StorageClass", claim.supply.storage_class) or class_of(claim.obj) == "":
            return
        names = [storage_class["metadata"]["name"] for storage_class in state.objects("StorageClass")]
        close = get_close_matches(claim.supply.storage_class, names, 1, 0.8)
        for name in close or names[:3]:
            yield self._with_class(case, name, Cost.TYPO if close else Cost.SETTING)

    def _with_class(self, case: Case, name: str, cost: Cost) -> Edit:
        claim, (namespace, claim_name) = self.claim, self.claim.key
        if claim.private and not self.cycle.state.get(_CLAIM, claim_name, namespace):
            inline = ("ephemeral", "volumeClaimTemplate") if dig(self.written(case), "ephemeral") else ()
            return Edit(
                cost, f"set storageClassName: {name}", (((*self.path, *inline, "spec", "storageClassName"), name),)
            )
        renamed = {**changed(claim.obj, ("spec", "storageClassName"), name), "kind": _CLAIM}
        again = " (it has no volume, so it can be deleted and made again)" if class_of(claim.obj) else ""
        says = f"give claim {show(claim_name)} storageClassName: {name}{again}"
        return Edit(cost, says, apply=lambda state: state.put(renamed))
