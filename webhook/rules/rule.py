"""Defines what a rule is, and what each sort of check is given.

Every command imports every rule, and a small `berth check` must not pay for `webhook.scheduling`. So a check that needs
it imports it inside its function.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from webhook.model.findings import Problem, milder
from webhook.model.kinds import Kind
from webhook.model.paths import Obj, Path
from webhook.model.sites import Site
from webhook.policy import Policy

if TYPE_CHECKING:
    from webhook.model.cluster import Cluster
    from webhook.rules.inventory import Scope, WorkloadInventory, WorkloadRecord
    from webhook.scheduling.controllers.ownership import WorkloadKey
    from webhook.scheduling.controllers.workload import Workload
    from webhook.scheduling.errors import Refused
    from webhook.scheduling.simulate.scenarios.change import Change
    from webhook.scheduling.simulate.verdict.outcome import Outcome
    from webhook.scheduling.state.cluster_state import ClusterState

# The stages at which a rule may run.
IN_CHECK, IN_AUDIT, AT_ADMISSION = "check", "audit", "admission"

NODE_TERMS = frozenset({"nodeAffinity", "volumeNodeAffinity", "nodeSelectorTerm"})
POD_TERMS = frozenset({"podAffinity", "podAntiAffinity"})
SPREAD = frozenset({"topologySpreadConstraints"})
NODE_LABELS = NODE_TERMS | POD_TERMS | SPREAD | {"nodeSelector"}

REFUSED = "The API server refuses it in a built-in kind. In a custom resource it is stored, and the pods fail later."

# Turns a path in the current object into a value that a Collector keeps, and returns with a problem at that path.
Locate = Callable[[Path], Any]


class ObjectInCluster(NamedTuple):
    """Holds one object and the cluster that it is judged against. In an audit, the cluster has the object already."""

    obj: Obj
    namespace: str
    state: "ClusterState"  # shared, so fork it before any change
    policy: Policy
    old: Obj | None = None  # at admission, the object that an update replaces


class Collector:
    """Checks objects against each other for one rule. It gathers as the input is read, and reports at the end.

    Documents are dropped once they are read, so it should keep little. Several processes may each fill one.
    """

    def add_site(
        self, site: Site, workload: "WorkloadRecord", locate: Locate, is_patch: bool, refused: set[Path]
    ) -> None:
        """Takes a place that holds pods. `refused` has the terms that already have a finding for their syntax."""

    def add_object(self, obj: Obj, scope: "Scope", name: str, locate: Locate, is_patch: bool) -> None:
        """Takes an object of one of the rule's `types`."""

    def add_stored(self, cluster: "Cluster") -> None:
        """Takes what a cluster has, which counts where the input has nothing of the same name."""

    def absorb(self, later: Self) -> None:
        """Takes over what another process gathered from the files that come next."""
        raise NotImplementedError

    def problems(self, inventory: "WorkloadInventory") -> Iterator[tuple[Any, Problem]]:
        """Yields each problem after what `locate` returned for its path."""
        raise NotImplementedError


class Rule(NamedTuple):
    """Holds a rule's name, default mode and text, with one of the checks below.

    A rule with none of them is reported by code that alone has its facts, through `engine.judge`.
    """

    name: str
    default: str
    reason: str
    remedy: str
    order: int = 1000  # It orders the rules in docs and reports, and the findings of one site. Ties go by name.
    stages: tuple[str, ...] = (IN_CHECK, IN_AUDIT, AT_ADMISSION)

    # Judges one pod spec, volume or other site by itself. With `roles`, only a site that has one of them.
    on_site: Callable[[Site, Policy], Iterable[Problem]] | None = None
    roles: frozenset[str] = frozenset()
    # Judges a whole object as a file has it, with the keys that the API server would drop. No webhook sees those.
    on_manifest: Callable[[Obj, Kind, list[Site]], Iterable[Problem]] | None = None
    # Holds the objects of a check or an audit against each other.
    collector: type[Collector] | None = None
    also_collects: frozenset[tuple[str, str]] = frozenset()  # Only the collector is given these, beside `types`.
    # Judges an object against a cluster.
    in_cluster: Callable[[ObjectInCluster], Iterable[Problem]] | None = None
    # Judges what creating, updating or deleting an object does to what runs in a cluster.
    on_change: "Callable[[Change], Iterable[Problem]] | None" = None
    types: frozenset[tuple[str, str]] = frozenset()  # the groups and kinds that any of those three is given
    # Judge the forecast for a workload, or the reason why no pod can be made of it.
    on_forecast: "Callable[[Outcome], Iterable[Problem]] | None" = None
    on_refusal: "Callable[[ClusterState, Workload, Refused], Iterable[Problem]] | None" = None
    # In an audit, judges all of the cluster's pods at once. Each problem comes with the object to report it on.
    on_running_pods: "Callable[[ClusterState], Iterable[tuple[WorkloadKey, Problem]]] | None" = None

    is_syntax: bool = False  # it repeats the API server's own validation
    stops_pods: bool = False  # the API server stores the template, and refuses each of its pods

    def mode_in(self, policy: Policy) -> str:
        """Returns the rule's mode under a policy, before exemptions."""
        return milder(policy.rule_modes.get(self.name, self.default), policy.mode)

    def site_problems(self, site: Site, policy: Policy) -> Iterable[Problem]:
        return self.on_site(site, policy) if self.on_site else ()
