"""Models TaintToleration (tainttoleration/taint_toleration.go), without its score for PreferNoSchedule."""

from collections.abc import Iterator
from dataclasses import dataclass

from webhook.model.paths import compact, sequence
from webhook.model.products.add_ons import BY_TAINT
from webhook.policy.scheduling import Taint
from webhook.scheduling.framework.add_ons import whereabouts
from webhook.scheduling.framework.constraints import OUT_OF_SERVICE, Case, Constraint, Explains, Stage
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.framework.near_misses import ROLE_KEYS, renamed_tolerations
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    TemplateFilter,
)
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import UNSCHEDULABLE, NodeSet, is_condition, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import is_extended
from webhook.scheduling.state.templates import TemplateInfo


class TaintToleration(TemplateFilter, Explains, NewNodes):
    """The pod must tolerate the node's NoSchedule and NoExecute taints. The kubelet minds only the latter."""

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return bool(state.nodes.taints)

    def eligible(self) -> NodeSet:
        return self.nodes.all & ~union(map(self.nodes.taints.__getitem__, self._untolerated()))

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        alike: dict[tuple[str, str], list[Taint]] = {}
        for taint in sorted(self._untolerated()):
            alike.setdefault((taint.key, taint.effect), []).append(taint)
        for taints in alike.values():
            tainted = union(self.nodes.taints[taint] for taint in taints)
            if taints != [UNSCHEDULABLE] or tainted & ~self.nodes.cordoned:  # a cordon shows as both
                path, position = (*self.template.path, "tolerations"), OUT_OF_SERVICE if is_condition(taints[0]) else 0
                yield _Taint(self.cycle, path, self.nodes.all & ~tainted, taints, position=position)

    def notes(self, pod: PodInfo) -> Iterator[str]:
        if any(toleration.operator in ("Gt", "Lt") for toleration in self.template.tolerations):
            yield "A toleration with Gt or Lt works only with the feature gate TaintTolerationComparisonOperators on."

    def _untolerated(self) -> list[Taint]:
        found = [taint for taint in self.nodes.taints if not self.template.tolerates(taint)]
        return [taint for taint in found if taint.effect == "NoExecute"] if self.template.bypasses_scheduler else found


@dataclass(eq=False)
class _Taint(Constraint):
    kind, stage = "taint", Stage.NODE
    taints: list[Taint]  # They all have the same key and effect.

    @property
    def by_design(self) -> bool:
        taint, tolerated = self.taints[0], {toleration.key for toleration in self.cycle.template.tolerations}
        return not is_condition(taint) and taint.key not in tolerated and not {taint.key, *tolerated} >= set(ROLE_KEYS)

    def describe(self, focus: NodeSet) -> list[str]:
        taint = self.taints[0]
        words = [f"does not tolerate the taint {taint} of {self.failing}"]
        if is_extended(taint.key) and taint.key in self.cycle.template.requests:
            words.append("if the API server runs ExtendedResourceToleration, set scheduling.extendedResourceToleration")
        if add_on := BY_TAINT.get(taint.key):
            state = self.cycle.state
            words[0] += f", which {add_on.name} has yet to remove"
            words.append(whereabouts(state, add_on, state.nodes.all & ~self.passes))
        return words

    def edits(self, case: Case) -> Iterator[Edit]:
        taint, *others = self.taints
        old, new = ROLE_KEYS
        if taint.key == new and (renamed := renamed_tolerations(case.manifest, self.cycle.template.path, old, new)):
            yield Edit(Cost.TYPO, f"tolerate {new} instead of {old}", tuple(renamed))
        elif self._is_asked_for():
            match = {"operator": "Exists"} if others or not taint.value else {"value": taint.value}
            toleration = {"key": taint.key, **match, "effect": taint.effect}
            tolerations = [*sequence(self.written(case)), toleration]
            yield Edit(Cost.SETTING, f"add the toleration {compact(toleration)}", ((self.path, tolerations),))

    def _is_asked_for(self) -> bool:
        """Says whether the pod is evidently meant for the tainted nodes.

        A taint reserves nodes, so the pod must request what they are reserved for, or select them and no others.
        """
        nodes, template, taint = self.cycle.state.nodes, self.cycle.template, self.taints[0]
        wanted = template.selected_nodes(nodes)
        tainted = wanted & ~self.passes
        if taint.key in BY_TAINT and template.made_for:  # only the add-on itself must start there
            return any(word in template.made_for.name for word in BY_TAINT[taint.key].pod_names)
        if is_condition(taint) or not tainted:
            return False
        node = nodes.first(tainted)
        # Plugins for networking and the like offer their resources on every node.
        offered = [name for name, amount in node.allocatable.items() if amount and is_extended(name)]
        special = [name for name in offered if name == taint.key or self.cycle.state.capacities(name).get(0)]
        if special or taint.key in template.requests:
            return any(name in template.requests for name in (*special, taint.key))
        return wanted == tainted and bool(template.node_selector or template.node_terms)
