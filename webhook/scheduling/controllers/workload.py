"""Defines what all controllers have in common."""

import copy
import re
import zlib
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Self

from webhook.model.kinds import group_kind, steps
from webhook.model.owners import Owner, controller_of
from webhook.model.paths import Obj, Path, dig, mapping, show, text, value_at
from webhook.model.resources import RESOURCES, trim
from webhook.model.selectors import Selector, parse_label_map, parse_label_selector
from webhook.scheduling.admission import admit
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.admission.mutations import Mutations
from webhook.scheduling.controllers.origin import by_webhooks
from webhook.scheduling.controllers.ownership import owners_of
from webhook.scheduling.errors import Refused, Uncertainty
from webhook.scheduling.framework.edits import Edit
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.mounts import Mount, mounts_of
from webhook.scheduling.state.nodes import labels_of
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import PODS
from webhook.scheduling.state.templates import TemplateInfo, WorkloadId
from webhook.scheduling.state.terms import PodTerm

MOST_REPLICAS = 150_000  # as many pods as Kubernetes supports in a cluster
CURRENT, NEXT = "current", "next"  # revisions: the manifest as it is, and after some later edit
_PERCENT = re.compile(r"[0-9]{1,9}%").fullmatch


class RollingUpdate(NamedTuple):
    """Holds a strategy under which new pods come before the old ones have all gone."""

    path: Path
    surge: int
    unavailable: int
    written: tuple[Any, Any]  # maxSurge and maxUnavailable


class Workload:
    """Wraps an object that asks for pods of one template. Making one checks nothing, and its methods raise Refused."""

    count_field = "replicas"  # empty where the count is not the author's to set
    has_named_pods: ClassVar[bool] = False  # whether its pods differ, so that it matters which one has no place
    revision_label = ""  # the label by which a term can tell its new pods from its old ones

    def __init__(self, obj: Obj, namespace: str) -> None:
        self.obj, self.kind = obj, text(obj.get("kind"))
        self.name = text(self.metadata.get("name")) or text(self.metadata.get("generateName"))
        self.namespace = text(self.metadata.get("namespace")) or namespace
        self.id = WorkloadId(self.kind, self.name)
        self.scale: int | None = None  # the count, where that is not the manifest's
        self.scale_note = ""
        self.may_preempt = True

    def edited(self, obj: Obj) -> Self:
        other = copy.copy(self)
        other.obj = obj
        return other

    def scaled_to(self, count: int, note: str = "") -> Self:
        other = copy.copy(self)
        other.scale, other.scale_note = count, note
        return other

    def without_preempting(self) -> Self:
        other = copy.copy(self)
        other.may_preempt = False
        return other

    def can_take(self, edit: Edit) -> bool:
        """Says whether the fields that an edit changes belong to this object."""
        return edit.applies_to(self.obj)

    def owner_of_spec(self, state: ClusterState) -> Owner | None:
        """Returns the controller that would undo a direct edit."""
        return controller_of(self.metadata)

    def patched_object(self, state: ClusterState) -> Obj | None:
        """Returns the object that a patch must apply to, where that is not its own."""
        return None

    def is_immutable(self, state: ClusterState) -> bool:
        """Says whether the cluster has it, and would refuse a change to its pods' spec."""
        stored = self.stored(state) if self.kind in ("Pod", "Job") else None
        return stored is not None and dig(stored, "spec", "suspend") is not True

    def roll_out(self, state: ClusterState) -> None:
        """Applies an edit to any of the workload's pods that are not among `own_pods`."""

    # The object

    @property
    def title(self) -> str:
        return str(self.id)

    @property
    def metadata(self) -> Obj:
        return mapping(self.obj.get("metadata"))

    @property
    def path(self) -> Path:
        """Returns the path of the pod's spec in the object."""
        return steps(RESOURCES[self.kind].pod_spec)

    @property
    def spec(self) -> Obj:
        """Returns the mapping that holds the workload's counts."""
        return mapping(value_at(self.obj, self.path[:-2] or self.path))

    @property
    def pod_spec(self) -> Any:
        return value_at(self.obj, self.path)

    @property
    def count_path(self) -> Path:
        return (*self.path[:-2], self.count_field)

    @property
    def is_scalable(self) -> bool:
        """Says whether an autoscaler can set its count."""
        return self.count_field == "replicas"

    @property
    def ended(self) -> bool:
        return False

    @property
    def starts_now(self) -> bool:
        """Says whether its pods come at once, so that other workloads must count them."""
        return True

    @property
    def starts_in_order(self) -> bool:
        return False

    def stored(self, state: ClusterState) -> Obj | None:
        """Returns the cluster's object of the same kind and name, if there is one."""
        return state.cluster.get(self.kind, self.name, self.namespace)

    def is_stored(self, state: ClusterState) -> bool:
        """Says whether this is the cluster's own object, unchanged, so that its pods need not move."""
        stored = self.stored(state)
        if stored is None or not ("uid" in self.metadata or self.spec.get("nodeName")):
            return False
        return stored is self.obj or trim(self.kind, stored).get("spec") == trim(self.kind, self.obj).get("spec")

    def replicas(self) -> int:
        return self.number(self.count_path, 1) if self.scale is None else self.scale

    def new_objects(self, state: ClusterState) -> list[str]:
        """Returns the objects that applying it creates besides pods and claims, as a ResourceQuota names them."""
        row = RESOURCES.get(self.kind)
        is_new = row and state.listed(self.kind, self.namespace) and not state.get(self.kind, self.name, self.namespace)
        return [f"count/{row.plural}.{row.group}".rstrip(".")] if row and row.kind != "Pod" and is_new else []

    def rolling_update(self, replicas: int) -> RollingUpdate | None:
        return None

    def number(self, path: Path, default: int) -> int:
        value = value_at(self.obj, path)
        if value is None:
            return default
        if type(value) is not int or not 0 <= value < 2**31:
            raise Refused(path, f"must be a whole number that is not negative, not {show(value)}")
        return value

    def number_or_percent(self, path: Path, default: int | str, replicas: int, *, up: bool) -> tuple[int, Any]:
        """Returns a field that is a number or a percentage, both as a count of pods and as it is written."""
        written = value_at(self.obj, path)
        written = default if written is None else written
        if type(written) is int and written >= 0:
            return written, written
        if not isinstance(written, str) or not _PERCENT(written):
            raise Refused(path, f"must be a whole number or a percentage, not {show(written)}")
        return (int(written[:-1]) * replicas + (99 if up else 0)) // 100, written

    # Its pods

    def labels(self, revision: str = CURRENT) -> dict[str, str]:
        """Returns the pods' labels, with those that the controller adds."""
        try:
            written = labels_of(value_at(self.obj, (*self.path[:-1], "metadata")))
        except Refused as fault:
            raise fault.under(self.path[:-1]) from None
        return self._with_own_labels(written, f"{revision}-{zlib.crc32(self.title.encode(errors='replace')):08x}")

    def template(self, state: ClusterState, revision: str = CURRENT) -> TemplateInfo:
        if not isinstance(self.pod_spec, dict):
            raise Refused(self.path, "is missing, or is not a mapping", ruled=True)
        owner = Owner(group_kind(self.obj)[0], self.kind, self.name)
        draft = Draft(self.namespace, self.labels(revision), self.pod_spec, self.path, owner)
        draft.notes += filter(None, [self.scale_note])
        draft.annotations = mapping(value_at(self.obj, (*self.path[:-1], "metadata", "annotations")))
        self._prepare(draft)
        draft.observed = None if draft.stored else self._observed(state)
        return admit(state, draft, self.id)

    def pods(self, state: ClusterState, template: TemplateInfo, suffix: str = "") -> list[PodInfo]:
        count = self.replicas()
        if count > 1000:  # Trying one more pod than the nodes can hold is enough to decide.
            slots = sum(node.capacity(PODS) // 1000 for node in state.nodes.by_name.values())
            count = min(count, MOST_REPLICAS, slots + 1)
        return self._pods_named(template, [name + suffix for name in self._names(count)])

    def next_pod(self, state: ClusterState, template: TemplateInfo) -> PodInfo:
        return self._pods_named(template, self._names(1))[0]

    def own_pods(self, state: ClusterState) -> list[PodInfo]:
        """Returns the pods that the replicas replace, whether on a node or Pending, stored or earlier in the input."""
        templates = state.selected_templates(PodTerm(self._selector(), frozenset({self.namespace})))
        found = [pod for template in templates for pod in self._owned(state, template)]
        return sorted((pod for pod in found if pod.node or not pod.ended), key=attrgetter("node", "name"))

    def _observed(self, state: ClusterState) -> Mutations | None:
        """Returns what webhooks did to the newest of its stored pods, or None if it has none."""

        def compare() -> Mutations | None:
            candidates = state.index.pods.candidates(PodTerm(self._selector(), frozenset({self.namespace})))
            pods = [
                min(state.index.pods.of(template), key=attrgetter("name"))
                for template in candidates
                if template.owner and template.namespace == self.namespace and not template.terminating
                if any(owner[1:] == self.id[:2] for owner in owners_of(state, template))
            ]
            newest = max(
                pods, key=lambda pod: (text(dig(pod.obj, "status", "startTime")) or "~", pod.name), default=None
            )
            return by_webhooks(state, newest, self.pod_spec) if newest else None

        try:
            return state.memo(("observed", self.namespace, self.id), compare, lasting=True)
        except Refused:  # admission says what is wrong with the spec, and where
            return None

    def _with_own_labels(self, labels: dict[str, str], revision: str) -> dict[str, str]:
        return labels

    def _prepare(self, draft: Draft) -> None:
        """Changes the draft as the controller changes a pod before creating it."""
        if self.replicas() > MOST_REPLICAS:
            message = f"only the first {MOST_REPLICAS:,} replicas were placed"
            draft.uncertainties.append(Uncertainty(self.count_path, message))

    def _names(self, count: int) -> list[str]:
        return [f"{self.name}-new-{i}" for i in range(count)]

    def _pods_named(self, template: TemplateInfo, names: list[str]) -> list[PodInfo]:
        mounts: tuple[Mount, ...] = mounts_of(template.spec.get("volumes"), template.path)
        return [PodInfo(name, template, mounts) for name in names]

    def _selector(self) -> Selector | None:
        written = self.spec.get("selector")
        return parse_label_selector(written) if written else self._template_labels()

    def _template_labels(self) -> Selector | None:
        return parse_label_map(value_at(self.obj, (*self.path[:-1], "metadata", "labels")))

    def _owned(self, state: ClusterState, template: TemplateInfo) -> Iterable[PodInfo]:
        pods = state.pods.of(template)
        if template.made_for:
            return pods if template.made_for == self.id else ()
        if template.owner is None:
            return filter(self._adopts, pods)
        return pods if any(owner[1:] == (self.kind, self.name) for owner in owners_of(state, template)) else ()

    def _adopts(self, orphan: PodInfo) -> bool:
        """Says whether a pod with no owner is this workload's, going by its name.

        A snapshot that was written by hand often leaves out the owners.
        """
        return orphan.name.startswith(f"{self.name}-")
