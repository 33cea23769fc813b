"""Presents the pods of one template of a custom resource as a workload."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Self

from webhook.model.cluster import key_of
from webhook.model.kinds import qualified
from webhook.model.paths import Obj, Path, dig, mapping, sequence, show, value_at
from webhook.model.selectors import Selector, parse_label_selector
from webhook.model.sites import REQUIRED
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.controllers.custom.resource import POD_SPEC, CustomResource, Pods
from webhook.scheduling.controllers.daemonset import DaemonSet
from webhook.scheduling.controllers.deployment import Deployment
from webhook.scheduling.controllers.statefulset import StatefulSet
from webhook.scheduling.controllers.workload import CURRENT, RollingUpdate, Workload
from webhook.scheduling.errors import Refused, Uncertainty
from webhook.scheduling.framework.edits import REMOVE, Edit, changed
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

_AS_WRITTEN = "resource"  # starts a path that is the resource's own, and so needs no tracing back


class Group(Workload):
    """Stands in for one template of a custom resource, with the fields of a built-in workload for the engine to use.

    An edit is carried back to the resource, and the group is read again from that. So a fix is judged on what the
    operator would make of it.
    """

    def __init__(self, resource: CustomResource, groups: Sequence[Pods], index: int) -> None:
        self.resource, self.made, self._index = resource, groups[index], index
        self.is_alone = len(groups) == 1
        metadata = {"name": resource.name, "namespace": resource.namespace}
        stand_in = {"apiVersion": "apps/v1", "kind": resource.kind.kind, "metadata": metadata, **self.made.stand_in}
        super().__init__(stand_in, resource.namespace)
        ids = [self.id if self.is_alone else self.id._replace(group=pods.name) for pods in groups]
        self.id, self.count_field = ids[index], self.made.count_field
        self.revision_label = self.made.revision_label
        self._replaces = ids if self.made.ends_first else [self.id]

    # Between the stand-in and the resource

    def written_path(self, path: Path) -> Path:
        """Returns the resource's field that a field of the stand-in comes from."""
        return path[1:] if path[:1] == (_AS_WRITTEN,) else self.made.origin(path).path

    def can_take(self, edit: Edit) -> bool:
        if self.made.holds_data and any(path == self.count_path for path, _ in edit.changes):
            return False
        try:
            self.changes_for(edit.edited(self.obj))
        except Refused:
            return False
        return True

    def changes_for(self, obj: Obj) -> list[tuple[Path, Any]]:
        """Returns the changes to the resource that would give this stand-in.

        Raises Refused if the operator decides any of the fields.
        """
        changes = []
        for path, value in _differences(self.obj, obj):
            origin = self.made.origin(path)
            if not origin.copied or any(other[: len(path)] == path != other for other in self.made.origins):
                raise Refused(path, "the operator sets this")
            if value is not REMOVE or self.resource.get(*origin.path) is not None:
                changes.append((origin.path, value))
        return changes

    def edited(self, obj: Obj) -> Self:
        written = self.resource.obj
        for path, value in self.changes_for(obj):
            written = changed(written, path, value)
        return self.read_from(written)

    def read_from(self, written: Obj) -> Self:
        """Returns this same group as it is read from an edited resource."""
        other = copy.copy(self)
        other.resource = self.resource._replace(obj=written)
        other.made = other.resource.read()[self._index]
        other.obj = {**self.obj, **other.made.stand_in}
        return other

    # The object

    @property
    def path(self) -> Path:
        return POD_SPEC

    @property
    def is_scalable(self) -> bool:
        return bool(self.count_field) and self.is_alone

    @property
    def ended(self) -> bool:
        return self.made.ended

    @property
    def starts_now(self) -> bool:
        return not (self.made.suspended or self.made.ends_first)

    def stored(self, state: ClusterState) -> Obj | None:
        return None

    def is_stored(self, state: ClusterState) -> bool:
        written = self.resource.obj
        return state.cluster.objects(qualified(self.resource.kind)).get(key_of(written)) == written

    def replicas(self) -> int:
        return 0 if self.ended else self.made.count if self.scale is None else self.scale

    def new_objects(self, state: ClusterState) -> list[str]:
        return []

    def rolling_update(self, replicas: int) -> RollingUpdate | None:
        """Returns the update's bounds, but only if the operator updates as a Deployment does."""
        return Deployment(self.obj, self.namespace).rolling_update(replicas) if "strategy" in self.spec else None

    # Its pods

    def template(self, state: ClusterState, revision: str = CURRENT) -> TemplateInfo:
        template = super().template(state, revision)
        template.uncertainties += tuple(self._unknown_labels(template))
        return template

    def _selector(self) -> Selector | None:
        return parse_label_selector(self.spec.get("selector") or {})

    def _owned(self, state: ClusterState, template: TemplateInfo) -> Iterable[PodInfo]:
        pods = state.pods.of(template)
        if template.made_for:
            return pods if template.made_for in self._replaces else ()
        if self.made.is_own(template):
            return pods
        return filter(self._adopts, pods) if template.owner is None and self.spec.get("selector") else ()

    def _with_own_labels(self, labels: dict[str, str], revision: str) -> dict[str, str]:
        return {**labels, **self.made.labels, **({self.revision_label: revision} if self.revision_label else {})}

    def _prepare(self, draft: Draft) -> None:
        super()._prepare(draft)
        draft.owner, draft.spec = self.made.owner, self.made.with_default_anti_affinity(draft.spec)
        draft.uncertainties += [
            uncertainty._replace(path=(_AS_WRITTEN, *uncertainty.path)) for uncertainty in self.made.uncertainties
        ]
        draft.notes += self.made.notes

    def _names(self, count: int) -> list[str]:
        if self.made.names:
            return list(islice(self.made.names(), count))
        prefix = self.name if self.is_alone else f"{self.name}-{self.made.name}"
        return [f"{prefix}-new-{i}" for i in range(count)]

    def _unknown_labels(self, template: TemplateInfo) -> Iterator[Uncertainty]:
        """Yields an uncertainty for each required term that reads a label which only the operator knows."""
        terms = list(template.hard_spreads)
        for role in ("podAffinity", "podAntiAffinity"):
            written = enumerate(sequence(dig(template.spec, "affinity", role, REQUIRED)))
            terms += [(template.term_path(role, i), term) for i, term in written]
        for path, term in terms:
            keys = [requirement.key for requirement in parse_label_selector(dig(term, "labelSelector")) or ()]
            keys += [
                str(key) for field in ("matchLabelKeys", "mismatchLabelKeys") for key in sequence(dig(term, field))
            ]
            if unknown := [
                key for key in keys if key.startswith(self.made.unknown_labels) and key not in template.labels
            ]:
                message = f"it selects by the label {show(unknown[0])}, and what the operator puts there is not known"
                yield Uncertainty(path, message, total=True)


class Members(Group, StatefulSet):
    """Models a group whose pods have lasting names and claims of their own."""

    def _claim_name(self, claim: str, pod: str) -> str:
        return self.made.claim_name(claim, pod)


class Daemons(Group, DaemonSet):
    """Models a group that has one pod on each node."""

    def replicas(self) -> int:
        return 0


def group_of(resource: CustomResource, groups: Sequence[Pods], index: int) -> Group:
    pods = groups[index]
    return (Daemons if pods.one_per_node else Members if pods.names else Group)(resource, groups, index)


def _differences(before: Any, after: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yields the smallest values that were set or removed, with their paths."""
    if before == after:
        return
    if isinstance(after, dict) and (after or isinstance(before, dict)):
        yield from (((*path, key), REMOVE) for key in mapping(before) if key not in after)
        for key, inner in after.items():
            yield from _differences(value_at(before, (key,)), inner, (*path, key))
    elif isinstance(after, list) and len(after) == len(sequence(before)):
        for i, inner in enumerate(after):
            yield from _differences(before[i], inner, (*path, i))
    else:
        yield path, after
