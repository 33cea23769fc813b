"""A pod starts only on a node that has its CSI drivers and its runtime handler.

This is not in the scheduler's profile: the scheduler does not look, and the pod then waits for ever in Pending or
ContainerCreating. It is added to a cycle to ask whether pods could run, and not just be scheduled.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from webhook.model.disks import attachment_of, csi_driver
from webhook.model.paths import Path, dig, mapping, sequence, show, text
from webhook.scheduling.framework.constraints import Constraint, Explains, Stage
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import TemplateFilter
from webhook.scheduling.state.claims import ClaimUse, usable_claims
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.supply import supply_for
from webhook.scheduling.state.templates import TemplateInfo


class NodeSoftware(TemplateFilter, Explains, NewNodes):
    def __init__(self, cycle: Handle) -> None:
        super().__init__(cycle)
        self._lacks = cache(lambda pod: [*self._drivers(pod), *self._handler()])

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        """Skips the check at admission, where the same `kubectl apply` may still install what is missing."""
        return not state.more_may_come and bool(template.has_mounts or template.spec.get("runtimeClassName"))

    def pinned(self, pod: PodInfo) -> NodeSet:
        return self.nodes.all & ~union(~constraint.passes for constraint in self._lacks(pod))

    def constraints(self, pod: PodInfo) -> list[Constraint]:
        return self._lacks(pod)

    def fails_on_any_node(self, pods: Sequence[PodInfo]) -> bool:
        return any(constraint.beyond_nodes for constraint in self._lacks(pods[0]))

    def notes(self, pod: PodInfo) -> Iterator[str]:
        for constraint in self._lacks(pod):
            if constraint.passes and self.cycle.eligible & ~constraint.passes:
                yield f"The scheduler does not see that {constraint.message}. A pod that it puts there will not start."

    def _drivers(self, pod: PodInfo) -> Iterator[Constraint]:
        state = self.state
        for use in usable_claims(state, pod) if state.cluster.objects("CSINode") else ():
            driver, why = _driver_of(state, use)
            if not driver or state.was_put("CSIDriver", ("", driver)):
                continue
            lacking = state.memo(("nodes without", driver), partial(self._without, driver))
            is_nowhere = not self.nodes.all & ~state.new_nodes & ~lacking
            if is_nowhere and not state.get("CSIDriver", driver):
                message = f"claim {show(use.key[1])} needs the CSI driver {driver}{why}"
                message += ", and no CSIDriver or CSINode lists it: install that driver"
                yield _NoDriver(self.cycle, use.path, 0, message=message)
            elif lacking:
                nodes = self.nodes.listed(lacking)
                message = f"the CSI driver {driver} of claim {show(use.key[1])} does not run on {nodes}"
                yield _MissingDriver(self.cycle, use.path, self.nodes.all & ~lacking, message=message)

    def _without(self, driver: str) -> NodeSet:
        """Returns the nodes whose CSINode lacks the driver. Of a node that has no CSINode, nothing is known."""
        storage = self.state.storage
        known = (node for node in self.nodes.by_name.values() if storage.has_csi_node(node.name))
        return union(node.bit for node in known if driver not in storage.csi_node(node.name).drivers)

    def _handler(self) -> Iterator[Constraint]:
        name = text(self.template.spec.get("runtimeClassName"))
        handler = text(dig(self.state.get("RuntimeClass", name), "handler"))
        if not handler or self.state.was_put("RuntimeClass", ("", name)):
            return
        if lacking := self.nodes.all & ~self.where(partial(_may_have, handler)):
            message = f"the container runtime of {self.nodes.listed(lacking)} has no handler {show(handler)}"
            message += f", which RuntimeClass {show(name)} names"
            path: Path = (*self.template.path, "runtimeClassName")
            yield _MissingHandler(self.cycle, path, self.nodes.all & ~lacking, message=message)


def _may_have(handler: str, node: NodeInfo) -> bool:
    """Says whether a node may have the handler. Older runtimes report none, and so may have any."""
    handlers = [dig(listed, "name") for listed in sequence(dig(node.obj, "status", "runtimeHandlers"))]
    return not handlers or handler in handlers


def _driver_of(state: ClusterState, use: ClaimUse) -> tuple[str, str]:
    """Returns the CSI driver that a claim is sure to need, and words for how an in-tree plugin comes to that."""
    if volume := state.get("PersistentVolume", use.volume_name):
        spec = mapping(volume.get("spec"))
        disk = attachment_of(spec)
        is_sure = disk and ("csi" in spec or "portworxVolume" not in spec)
        return (
            (disk.driver, "" if "csi" in spec else ", to which its in-tree volume is migrated")
            if disk and is_sure
            else ("", "")
        )
    supply = supply_for(state, use.key, use.obj, node_chosen=False) if use.obj and not use.volume_name else None
    if supply is None or supply.volumes or not supply.dynamic:
        return "", ""
    provisioner = text(dig(state.get("StorageClass", supply.storage_class), "provisioner"))
    if (driver := csi_driver(provisioner)) != provisioner and "portworx" not in provisioner:
        return driver, f", which does the work of {provisioner}"
    # Other provisioners, such as those for NFS and local paths, have nothing on the nodes.
    is_csi = state.get("CSIDriver", provisioner) or ("csi" in provisioner and "/" not in provisioner)
    return provisioner if is_csi else "", ""


class _MissingDriver(Constraint):
    kind, stage = "csi-driver", Stage.VOLUMES


class _NoDriver(_MissingDriver):
    beyond_nodes = True


class _MissingHandler(Constraint):
    kind, stage = "runtime-handler", Stage.NODE
