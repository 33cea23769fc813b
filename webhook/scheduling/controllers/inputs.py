"""Picks out the workloads among some objects."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webhook.model.kinds import KindTable, group_kind
from webhook.model.owners import controller_of
from webhook.model.paths import Obj
from webhook.scheduling.controllers import CONTROLLERS, workload_of
from webhook.scheduling.controllers.custom import groups_of
from webhook.scheduling.controllers.custom.group import Group
from webhook.scheduling.controllers.custom.resource import NotPlain
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.state.cluster_state import ClusterState


class Unknown(NamedTuple):
    """Describes an object that asks for pods, though berth cannot tell which."""

    position: int
    workload: Workload  # Only its names are used.
    why: Uncertainty


def is_workload(obj: Obj, kinds: KindTable) -> bool:
    kind = kinds.get(type_ := group_kind(obj))
    return type_ in CONTROLLERS or (kind is not None and not kind.builtin and kind.runs_pods)


def workloads_among(
    objects: Sequence[Obj], kinds: KindTable, namespace: str, state: ClusterState, undecided: Mapping[int, Uncertainty]
) -> tuple[list[tuple[int, Workload]], list[Unknown]]:
    """Returns the workloads, each with its object's position, and the objects whose pods are unknown.

    A workload is left out if its controller is among the objects too.
    """
    found, unknown = list[tuple[int, Workload]](), list[Unknown]()
    for position, obj in enumerate(objects):
        if not is_workload(obj, kinds):
            continue
        if position in undecided:
            unknown.append(Unknown(position, Workload(obj, namespace), undecided[position]))
        elif group_kind(obj) in CONTROLLERS:
            found.append((position, workload_of(obj, namespace)))
        else:
            try:
                found += [
                    (position, group) for group in groups_of(obj, kinds[group_kind(obj)], namespace, state, objects)
                ]
            except NotPlain as fault:
                unknown.append(Unknown(position, Workload(obj, namespace), Uncertainty(fault.path, fault.message)))
    present = {(workload.namespace, workload.kind, workload.name) for _, workload in found}
    taken_over = {
        (workload.namespace, workload.made.template_of)
        for _, workload in found
        if isinstance(workload, Group) and workload.made.takes_over
    }

    def is_anothers(position: int, workload: Workload) -> bool:
        owner = controller_of(objects[position].get("metadata"))
        is_child = owner is not None and (workload.namespace, owner.kind, owner.name) in present
        return is_child or (workload.namespace, workload.title) in taken_over

    return [entry for entry in found if not is_anothers(*entry)], unknown
