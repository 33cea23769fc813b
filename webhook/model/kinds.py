"""Says which kinds hold placement, and where. The rules, the checker and the webhook's registration read this."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from webhook.model.paths import Obj, dig, text
from webhook.model.resources import RESOURCES

EACH_ITEM, EACH_VALUE = "[*]", "*"

# A role is a core/v1 type that a site may hold: the four fields of a pod spec, the three parts of its
# affinity, "nodeSelectorTerm" (one bare term) and "volumeNodeAffinity".
Fields = Mapping[str, tuple[str, ...]]  # role -> keys from the site down to it; () is the site itself

POD_SPEC: Fields = {role: (role,) for role in ("affinity", "nodeSelector", "topologySpreadConstraints", "tolerations")}


class Location(NamedTuple):
    path: tuple[str, ...]
    fields: Fields
    pod_spec: bool = False  # a whole pod spec, with its `metadata` beside it
    spread_defaults: Callable[[Obj], Obj] | None = None  # a spread constraint as the operator hands it on
    # What the role "nodeSelectorTerm" is here. A preferred term has its `weight` beside it, and a node pool's is the
    # list of its requirements.
    term: Literal["required", "preferred", "node-pool"] = "required"


class Kind(NamedTuple):
    group: str
    kind: str
    plural: str
    locations: tuple[Location, ...]
    builtin: bool = False
    placeholder: str = ""  # a pattern for text that the controller replaces before a pod exists
    namespaced: bool = True
    complete: bool = True  # the locations are all there are, so placement elsewhere near them is a mistake
    # This maps a pod spec's path to its count, or to the path of the count.
    replicas: Mapping[tuple[str, ...], tuple[str, ...] | int] = {}
    runs_pods: bool = True  # If this is false, the kind only holds settings for the pods of other objects.


KindTable = Mapping[tuple[str, str], Kind]


def steps(path: str) -> tuple[str, ...]:
    """Splits a path such as `spec.groups[*].pods.*` into keys and wildcards."""
    return tuple(path.replace(EACH_ITEM, "." + EACH_ITEM).split("."))


def pod_spec(path: str) -> Location:
    return Location(steps(path), POD_SPEC, pod_spec=True)


def group_kind(obj: Obj) -> tuple[str, str]:
    return text(obj.get("apiVersion")).rpartition("/")[0], text(obj.get("kind"))


def qualified(kind: Kind) -> str:
    """Returns the name that a Cluster files a custom resource under. A bare kind may be in several groups."""
    return f"{kind.kind}.{kind.group}"


def is_stored(obj: Obj) -> bool:
    """Says whether an object came from an API server, which merges a Pod's matchLabelKeys into its selectors."""
    return bool(dig(obj, "metadata", "uid"))


def table(*kinds: Kind) -> KindTable:
    return {(kind.group, kind.kind): kind for kind in kinds}


VOLUME = Kind(
    "",
    "PersistentVolume",
    RESOURCES["PersistentVolume"].plural,
    (Location(("spec",), {"volumeNodeAffinity": ("nodeAffinity",)}),),
    builtin=True,
    namespaced=False,
)
BUILTIN = table(
    *(Kind(r.group, r.kind, r.plural, (pod_spec(r.pod_spec),), builtin=True) for r in RESOURCES.values() if r.pod_spec),
    VOLUME,
)
POD = BUILTIN["", "Pod"]
