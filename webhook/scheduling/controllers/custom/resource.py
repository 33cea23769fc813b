"""Holds a custom resource, and describes the pods that its operator makes of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from webhook.model.cluster import key_of
from webhook.model.kinds import Kind, group_kind
from webhook.model.owners import Owner
from webhook.model.paths import Obj, Path, dig, mapping, sequence, show, text, value_at
from webhook.model.sites import PREFERRED
from webhook.scheduling.controllers.ownership import owners_of
from webhook.scheduling.errors import Refused, Uncertainty
from webhook.scheduling.framework.edits import Edit, changed
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.templates import TemplateInfo

# These are paths in the stand-in for a group of pods, which has the fields of a Deployment or a StatefulSet.
TEMPLATE: Path = ("spec", "template")
POD_SPEC: Path = (*TEMPLATE, "spec")
CLAIMS: Path = ("spec", "volumeClaimTemplates")
SELECTOR: Path = ("spec", "selector")

_QUEUE = "kueue.x-k8s.io/queue-name"


class NotPlain(Refused):
    """The resource does not say which pods it wants, or how many. The path is the resource's own."""


class FieldSource(NamedTuple):
    """Says where in the resource a field of the stand-in comes from."""

    path: Path
    copied: bool  # If this is false, the operator makes the field, and the path is only the nearest thing to point at.


@dataclass
class Pods:
    """Describes the pods of one template, as their operator makes them."""

    at: Path  # in the resource
    owner: Owner  # their controller
    is_own: Callable[[TemplateInfo], bool]  # whether pods that exist are among them
    name: str = ""  # among the resource's groups
    stand_in: Obj = field(default_factory=dict)
    origins: dict[Path, FieldSource] = field(default_factory=dict)
    count: int = 1
    count_field: str = ""  # empty unless one field of the resource is the count
    one_per_node: bool = False
    holds_data: bool = False  # They hold data though the template shows no volume, so no fix may lower the count.
    # The operator adds these.
    labels: Mapping[str, str] = field(default_factory=dict)
    revision_label: str = ""
    unknown_labels: tuple[str, ...] = ()  # Keys that start like this differ by pod, or are not known beforehand.
    preferred_apart: Obj | None = None  # a preferred anti-affinity term
    # These are set if each pod has a lasting name, and claims of its own.
    names: Callable[[], Iterator[str]] | None = None
    claim_name: Callable[[str, str], str] = "{}-{}".format  # from the names of the claim template and of the pod
    # These say when the pods run.
    suspended: bool = False
    ended: bool = False
    ends_first: bool = False  # other groups of the resource wait for it to complete
    doubles_in_update: bool = False
    # These go into the report. An uncertainty's path and a fix's path are the resource's own.
    uncertainties: list[Uncertainty] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # These edits may change what the operator adds, and are yet to be tried.
    fixes: list[Edit] = field(default_factory=list)
    words: Mapping[str, str] = field(default_factory=dict)  # what the resource calls a field that a fix names
    template_of: str = ""  # the other object that holds the template, as Kind/name
    takes_over: bool = False  # The pods of that other object make way for these.

    def put(self, path: Path, value: Any, origin: Path, *, copied: bool = False) -> None:
        """Sets a field of the stand-in, and records its origin. An index just past the end of a list appends."""
        if isinstance(path[-1], int) and path[-1] == len(items := self.items(path[:-1])):
            self.stand_in = changed(self.stand_in, path[:-1], [*items, value])
        elif value is not None:
            self.stand_in = changed(self.stand_in, path, value)
        self.origins[path] = FieldSource(origin, copied)

    def add(self, path: Path, item: Any, origin: Path) -> Path:
        """Appends an item to the stand-in's list at `path`, and returns the item's path."""
        added = (*path, len(self.items(path)))
        self.put(added, item, origin)
        return added

    def inherit(self, path: Path, source: Path) -> None:
        """Gives one field of the stand-in the value of another, so that a change to either goes to one origin."""
        origin = self.origin(source)
        self.put(path, value_at(self.stand_in, source), origin.path, copied=origin.copied)
        inner = {key[len(source) :]: origin for key, origin in self.origins.items() if key[: len(source)] == source}
        self.origins |= {(*path, *rest): origin for rest, origin in inner.items()}

    def origin(self, path: Path) -> FieldSource:
        for end in range(len(path), 0, -1):
            if origin := self.origins.get(path[:end]):
                return FieldSource((*origin.path, *path[end:]), copied=True) if origin.copied else origin
        return FieldSource(self.at, copied=False)

    def items(self, path: Path) -> list[Any]:
        return sequence(value_at(self.stand_in, path))

    def with_default_anti_affinity(self, spec: Obj) -> Obj:
        if self.preferred_apart is None:
            return spec
        at = ("affinity", "podAntiAffinity", PREFERRED)
        terms = [*sequence(value_at(spec, at)), {"weight": 100, "podAffinityTerm": self.preferred_apart}]
        completed: Obj = changed(spec, at, terms)
        return completed


Reader = Callable[["CustomResource"], Iterable[Pods]]


class CustomResource(NamedTuple):
    """Holds one custom resource, with the cluster and the other objects that it is applied with."""

    obj: Obj
    kind: Kind
    default_namespace: str
    state: ClusterState
    inputs: Sequence[Obj]
    reader: Reader

    @property
    def name(self) -> str:
        return self.text("metadata", "name") or self.text("metadata", "generateName")

    @property
    def namespace(self) -> str:
        return self.text("metadata", "namespace") or self.default_namespace

    @property
    def as_owner(self) -> Owner:
        return Owner(self.kind.group, self.kind.kind, self.name)

    def read(self) -> list[Pods]:
        found = list(self.reader(self))
        if self.text("metadata", "labels", _QUEUE):
            message = "Kueue admits it, and may add node selectors and tolerations; that is not modelled"
            for pods in found:
                pods.uncertainties.append(Uncertainty(("metadata", "labels", _QUEUE), message, total=True))
        return found

    def get(self, *path: str | int) -> Any:
        return value_at(self.obj, path)

    def text(self, *path: str | int) -> str:
        return text(self.get(*path))

    def items(self, *path: str | int) -> list[Path]:
        """Returns the path of each item of a list."""
        return [(*path, i) for i in range(len(sequence(self.get(*path))))]

    def number(self, path: Path, default: int) -> int:
        value = self.get(*path)
        if value is None:
            return default
        if type(value) is not int or not 0 <= value < 2**31:
            raise NotPlain(path, f"the number of pods is not plain, since {show(value)} is not a count")
        return value

    def copy(self, pods: Pods, to: Path, origin: Path) -> None:
        pods.put(to, self.get(*origin), origin, copied=True)

    def copy_template(self, pods: Pods, origin: Path, *, optional: bool = False) -> None:
        """Copies a pod template into the stand-in. An `optional` one may lack a spec, which the operator supplies."""
        self.copy(pods, TEMPLATE, origin)
        if optional and self.get(*origin, "spec") is None:
            pods.stand_in = changed(pods.stand_in, POD_SPEC, {})
        elif not isinstance(self.get(*origin, "spec"), dict):
            raise NotPlain((*origin, "spec"), "there is no pod spec; if this is a patch, explain the built manifest")

    def copy_count(self, pods: Pods, origin: Path, default: int = 1) -> None:
        pods.count, pods.count_field = self.number(origin, default), str(origin[-1])
        # Where `replicas` is left out, an autoscaler may be setting it.
        is_left_out = self.get(*origin) is None and origin == ("spec", "replicas")
        pods.put(("spec", pods.count_field), None if is_left_out else pods.count, origin, copied=True)

    def find(self, type_: tuple[str, str], name: str) -> Obj | None:
        """Returns an object of the resource's namespace, from the inputs or else from the cluster."""
        for obj in reversed(self.inputs):
            namespace, other = key_of(obj)
            if other == name and group_kind(obj) == type_ and (namespace or self.default_namespace) == self.namespace:
                return obj
        return self.state.cluster.get(type_[1], name, self.namespace)

    def owned_by(self, owner: Owner) -> Callable[[TemplateInfo], bool]:
        """Returns a test for pods that this owner controls, directly or not.

        The group is ignored, since a reference that was written by hand may name none.
        """
        return lambda template: any(other[1:] == owner[1:] for other in owners_of(self.state, template))

    def running(self, is_own: Callable[[TemplateInfo], bool]) -> list[str]:
        """Returns the names of the existing pods that pass `is_own`, unless they are terminating or have ended."""
        pods = self.state.pods
        own = [
            template
            for template in pods.templates(self.namespace)
            if not template.terminating and not template.ended and is_own(template)
        ]
        return sorted(pod.name for template in own for pod in pods.of(template))


def labelled(labels: Mapping[str, str]) -> Callable[[TemplateInfo], bool]:
    return lambda template: labels.items() <= template.labels.items()


def numbered(prefix: str, start: int = 0) -> Iterator[str]:
    return (f"{prefix}-{i}" for i in count(start))


def has_resources(container: Any) -> bool:
    return any(mapping(dig(container, "resources")).get(side) is not None for side in ("requests", "limits"))
