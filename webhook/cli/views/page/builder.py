"""Collects the parts of one page."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import to_builtins

from webhook.cli.views.basis import Basis
from webhook.cli.views.page.assumed import age_words, assumed
from webhook.cli.views.page.document import document
from webhook.cli.views.page.parts import Cause, Legend, NodeEntry, Overview, Tone, WorkloadEntry
from webhook.model.labels import HOSTNAME
from webhook.model.paths import Obj, dotted, printable
from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode
from webhook.scheduling.state.cluster_state import ClusterState


class Page:
    """Workloads and causes are referred to by the number that adding them gives. Both are shown in that order."""

    def __init__(self, legend: Legend, basis: Basis, state: ClusterState) -> None:
        self._legend, self._basis, self._state = legend, basis, state
        self._nodes: dict[str, Obj] = {}
        self._workloads: list[WorkloadEntry] = []
        self._causes: dict[Cause, int] = {}
        self._labels: dict[tuple[str, str], int] = {}

    def cause(self, title: str, tone: Tone, reasons: Iterable[Reason], fixes: Iterable[Fix] = ()) -> int:
        """One that is the same for several pods is told once."""
        told = tuple((reason.message, reason.details, dotted(reason.path)) for reason in reasons)
        cause = Cause(title, tone, told, tuple(dict.fromkeys(fix.says for fix in fixes)))
        return self._causes.setdefault(cause, len(self._causes))

    def workload(self, workload: WorkloadEntry) -> int:
        self._workloads.append(workload)
        return len(self._workloads) - 1

    def node(self, node: NodeEntry, model: NewNode | None = None) -> None:
        """Those with one verdict are shown in the order of their adding. One that does not exist yet has a `model`."""
        nodes = self._state.nodes
        if model:
            labels = {key: value for key, value in model.labels.items() if key != HOSTNAME}
            zone, taints, is_applied = labels.get(nodes.zone_key, ""), model.taints, False
        else:
            own = nodes.by_name[node.name]
            labels, zone, taints = dict(own.labels), nodes.zone_of(own), list(nodes.taints_on(own))
            is_applied = bool(self._state.new_nodes & nodes.named(node.name))
        self._nodes[node.name] = {
            **to_builtins(node),
            "zone": zone,
            "kind": "Node from the manifests" if is_applied else "Node",
            "labels": [self._labels.setdefault(label, len(self._labels)) for label in sorted(labels.items())],
            "taints": [f"{taint.key}{f'={taint.value}' if taint.value else ''}:{taint.effect}" for taint in taints],
        }

    def html(self, overview: Overview, notes: Iterable[str], asked: Sequence[str] = ()) -> str:
        """`asked` is what the command's own flags assume. Notes that belong to the basis are told with it."""
        cluster, told = self._state.cluster, set(self._basis.notes)
        report = {
            **to_builtins(self._legend),
            **to_builtins(overview),
            "source": list(filter(None, (cluster.name, cluster.version, age_words(self._basis, cluster.read_at)))),
            "assumed": [*asked, *assumed(self._basis)],
            "notes": [note for note in notes if note not in told],
            "nodes": list(self._nodes.values()),
            "workloads": to_builtins(self._workloads),
            "causes": to_builtins(list(self._causes)),
            "labels": list(self._labels),
        }
        return document(_printable(report))


def short_name(key: WorkloadKey) -> str:
    return f"{key.namespace}/{key.name}"


def _printable(value: Any) -> Any:
    """Escapes the characters that would hide in a name or turn its direction."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, list | tuple):
        return value and [_printable(item) for item in value]
    if isinstance(value, dict):
        return {key: _printable(item) for key, item in value.items()}
    return value
