"""The monitor's four questions. Each turns a cluster that stands still into the series of one gauge."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from webhook.checker.audit import audit, live_documents
from webhook.checker.results import Result
from webhook.errors import BerthError
from webhook.forecast import Forecast, silent, state_of
from webhook.model.cluster import Cluster
from webhook.model.kinds import BUILTIN
from webhook.model.products import keda
from webhook.model.resources import MONITORED_KINDS
from webhook.policy import Policy
from webhook.scheduling.report.disruption.verdicts import likely_drains, likely_zone_losses
from webhook.scheduling.simulate.scenarios.drain import DRAINS
from webhook.scheduling.simulate.scenarios.outage import RECOVERS
from webhook.scheduling.state.index import ClusterIndex

# Of other custom resources the watches have nothing, or too little to judge them by.
AUDITED_KINDS = (*(kind for _, kind in BUILTIN), "NodePool", keda.SCALED_JOB)
MOST_SERIES = 5000  # of one gauge
_LONGEST_LABEL = 253  # as long as a name can be; the kind and name in an ownerReference have no limit

Series = tuple[str, ...]  # the values of a gauge's labels


class Troubles(NamedTuple):
    series: Mapping[Series, int]
    unchecked: Sequence[str] = ()  # a sentence for each object of which the answer can say nothing
    dropped: int = 0  # series beyond MOST_SERIES
    # Only an audit has these: the findings behind each series, and how many the policy keeps quiet, by reason.
    findings: Mapping[Series, list[Result]] = {}
    suppressed: Mapping[str, int] = {}


class Question(NamedTuple):
    name: str
    metric: str
    help: str
    labels: tuple[str, ...]
    find: Callable[[Cluster, Policy], Troubles]
    is_urgent: bool  # it is about what is wrong now, and not about what would be

    def answer(self, cluster: Cluster, policy: Policy) -> Troubles:
        """Removes from the cluster whatever cannot be read, and answers for the rest."""
        policy = policy._replace(scheduling=policy.scheduling._replace(hides_other_namespaces=True))
        unreadable = _remove_unreadable(cluster, policy)
        found = self.find(cluster, policy)
        series = Counter[Series]()
        for labels, value in found.series.items():
            series[tuple(label[:_LONGEST_LABEL] for label in labels)] += value
        kept = self._first_of_each_namespace(list(series))
        return found._replace(
            series={labels: series[labels] for labels in kept},
            unchecked=[*unreadable, *found.unchecked],
            dropped=len(series) - len(kept),
            findings={labels: found.findings[labels] for labels in kept if labels in found.findings},
        )

    def _first_of_each_namespace(self, series: list[Series]) -> list[Series]:
        """Takes turns among namespaces, rules and verdicts, so that a flood in one of them hides no other."""
        positions = [i for i, label in enumerate(self.labels) if label in ("namespace", "rule", "verdict")]
        taken, turns = Counter[Series](), []
        for labels in sorted(series):
            group = tuple(labels[position] for position in positions)
            taken[group] += 1
            turns.append((taken[group], labels))
        return [labels for _, labels in sorted(turns)[:MOST_SERIES]]


def _remove_unreadable(cluster: Cluster, policy: Policy) -> list[str]:
    try:
        state_of(cluster, policy)  # the question finds the index ready
    except BerthError:
        index, errors = ClusterIndex(cluster), []
        for kind in MONITORED_KINDS:
            for key, obj in list(cluster.objects(kind).items()):
                try:
                    index.update(kind, key, obj)
                except BerthError as error:
                    cluster.remove(kind, [key])
                    errors.append(str(error))
        return errors
    return []


def _audit(cluster: Cluster, policy: Policy) -> Troubles:
    objects = (obj for kind in AUDITED_KINDS for _, obj in sorted(cluster.objects(kind).items()))
    report = audit(live_documents(objects), cluster, policy, silent)
    findings: dict[Series, list[Result]] = {}
    for result in report.results:
        found = result.finding
        findings.setdefault((found.rule, found.namespace, found.kind, found.name), []).append(result)
    unchecked = [entry.reason for entry in report.unchecked]
    return Troubles(dict.fromkeys(findings, 1), unchecked, findings=findings, suppressed=+report.suppressed)


def _pending(cluster: Cluster, policy: Policy) -> Troubles:
    """A pod that has its node, and only waits for its image or the like, is no trouble of placement."""
    stuck = _forecast(cluster, policy).stuck(None)
    troubled = (found for found in stuck if found.reasons[0].kind != "bound")
    return Troubles({(*found.key, found.verdict): len(found.pods) + found.missing for found in troubled})


def _drain(cluster: Cluster, policy: Policy) -> Troubles:
    state, _ = _forecast(cluster, policy).applied()
    return Troubles({(node.name, node.verdict): 1 for node in likely_drains(state) if node.verdict != DRAINS})


def _outage(cluster: Cluster, policy: Policy) -> Troubles:
    state, _ = _forecast(cluster, policy).applied()
    series: dict[Series, int] = {
        (zone, *loss.key, loss.verdict): loss.replicas - loss.running
        for zone, loss in likely_zone_losses(state)
        if loss.verdict != RECOVERS
    }
    without_zone = state.nodes.names(state.nodes.zones().get("", 0))
    return Troubles(series, [f"node {name} has no zone, so no outage takes it down" for name in without_zone])


def _forecast(cluster: Cluster, policy: Policy) -> Forecast:
    return Forecast(state_of(cluster, policy), [], policy, "default")


_WORKLOAD = ("namespace", "kind", "name")
AUDIT = Question("audit", "berth_finding", "An object breaks a rule.", ("rule", *_WORKLOAD), _audit, is_urgent=True)
PENDING = Question(
    "pending",
    "berth_pending_pods",
    "A workload's pods that are Pending, or could not be created.",
    (*_WORKLOAD, "verdict"),
    _pending,
    is_urgent=True,
)
DRAIN = Question(
    "drain",
    "berth_drain_blocked",
    "A drain of the node would hang or strand a pod, or its end is not known.",
    ("node", "verdict"),
    _drain,
    is_urgent=False,
)
OUTAGE = Question(
    "outage",
    "berth_outage_workload",
    "A workload's replicas that would not run after the loss of the zone.",
    ("zone", *_WORKLOAD, "verdict"),
    _outage,
    is_urgent=False,
)
QUESTIONS = (AUDIT, PENDING, DRAIN, OUTAGE)
