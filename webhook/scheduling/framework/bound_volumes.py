"""Holds the wording that VolumeBinding and VolumeZone share, for a volume that ties its pod to some nodes."""

from dataclasses import dataclass

from webhook.model.paths import Obj, listed, show
from webhook.model.selectors import Requirement
from webhook.scheduling.framework.constraints import Constraint, Stage
from webhook.scheduling.framework.near_misses import hints_for
from webhook.scheduling.framework.wording import with_hints
from webhook.scheduling.state.claims import ClaimUse
from webhook.scheduling.state.nodes import NodeSet


@dataclass(eq=False)
class BoundVolume(Constraint):
    """Describes a bound volume that some nodes cannot reach. Its `message` says what the volume needs."""

    stage = Stage.VOLUMES
    use: ClaimUse
    volume: Obj
    wanted: list[Requirement]

    def describe(self, focus: NodeSet) -> list[str]:
        nodes, eligible = self.cycle.state.nodes, self.cycle.eligible
        message = f"volume {show(self.volume['metadata']['name'])} of claim {show(self.use.key[1])} {self.message}"
        if not self.passes:
            return with_hints(message, hints_for(nodes, self.wanted))
        if not self.wanted or not eligible or eligible & self.passes:
            return [message]
        key = self.wanted[0].key
        values = [value for value, domain in nodes.labels.get(key, {}).items() if domain & eligible]
        if eligible & ~nodes.with_key(key):
            values.append("(none)")
        words = [f"{message}, and the pod may go only to {key} {listed(sorted(values))}"]
        if out := self.passes & self.cycle.template.meant_nodes(nodes):
            words.append(f"the nodes that it could use there are cordoned or unwell: {nodes.listed(out)}")
        return words
