"""The page of `--format html`: one file that holds page.html, page.css, page.js and a report as JSON.

The script knows nothing of drains or outages. It draws nodes, workloads and causes as they are described here. All of
the users' text is in the JSON, and the script only ever makes text nodes of it.
"""

import json
from base64 import b64encode
from collections.abc import Hashable, Iterable, Mapping, Sequence
from hashlib import sha256
from importlib.resources import files
from string import Template

from webhook import __version__
from webhook.cli.views.certainty import certainty_words
from webhook.cli.views.reasons import telling
from webhook.model.paths import Obj, dotted, printable
from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.work import Certainty
from webhook.scheduling.state.cluster_state import ClusterState

# A pod's name, its workload's number, its outcome, and any remark. A cluster has too many to spell out the keys.
Pod = tuple[str, int, str] | tuple[str, int, str, str]


class Page:
    """Workloads and causes are referred to by the number that adding them gives."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._nodes: dict[str, Obj] = {}
        self._workloads: list[Obj] = []
        self._causes: dict[Hashable, int] = {}
        self._labels: dict[str, int] = {}

    def cause(self, title: str, reasons: Sequence[Reason], fixes: Sequence[Fix], *, when: str = "") -> int:
        """`when` is shown with a workload, whose causes may belong to several nodes."""
        told = tuple((reason.message, reason.details, dotted(reason.path)) for reason in telling(reasons))
        cause = printable(title), printable(when), told, tuple(fix.says for fix in fixes)
        return self._causes.setdefault(cause, len(self._causes))

    def workload(
        self,
        key: WorkloadKey,
        verdict: str,
        *,
        cells: Iterable[str],
        causes: Iterable[int],
        outcome: str = "",
        at_risk: bool = False,
        remarks: Iterable[str] = (),
    ) -> int:
        """The `verdict` is what filters it. It is labelled with its `outcome`, if it has one."""
        self._workloads.append(
            {
                "name": printable(f"{key.namespace}/{key.name}"),
                "kind": printable(key.kind),
                "verdict": verdict,
                "outcome": outcome or verdict,
                "atRisk": at_risk,
                "cells": list(map(printable, cells)),
                "remarks": list(map(printable, remarks)),
                "causes": list(dict.fromkeys(causes)),
            }
        )
        return len(self._workloads) - 1

    def node(
        self,
        name: str,
        verdict: str,
        *,
        summary: str = "",
        pods: Sequence[Pod] = (),
        causes: Iterable[int] = (),
        at_risk: bool = False,
        certainty: Certainty | None = None,
        remarks: Iterable[str] = (),
    ) -> None:
        nodes = self._state.nodes
        node = nodes.by_name[name]
        labels = [f"{key}={value}" for key, value in sorted(node.labels.items())]
        taints = [
            f"{taint.key}{f'={taint.value}' if taint.value else ''}:{taint.effect}" for taint in nodes.taints_on(node)
        ]
        self._nodes[name] = {
            "name": printable(name),
            "zone": printable(nodes.zone_of(node)),
            "verdict": verdict,
            "atRisk": at_risk,
            "certainty": certainty_words(certainty, at_risk=at_risk) if certainty else "",
            "summary": printable(summary),
            "remarks": list(map(printable, remarks)),
            "causes": list(dict.fromkeys(causes)),
            "labels": [self._labels.setdefault(label, len(self._labels)) for label in labels],
            "taints": list(map(printable, taints)),
            "pods": pods,
        }

    def other_nodes(self, verdict: str) -> None:
        """Those that have not been added."""
        for name in self._state.nodes.by_name:
            if name not in self._nodes:
                self.node(name, verdict)

    def html(
        self,
        words: Mapping[str, object],
        *,
        title: str,
        findings: Iterable[str],
        notes: Iterable[str],
    ) -> str:
        """`words` are a command's own, and the same for every cluster."""
        cluster = self._state.cluster
        report = {
            **words,
            "title": printable(title),
            "source": [printable(fact) for fact in (cluster.name, cluster.version, cluster.read_at) if fact],
            "findings": list(map(printable, findings)),
            "notes": list(map(printable, notes)),
            "nodes": list(self._nodes.values()),
            "workloads": self._workloads,
            "causes": list(self._causes),
            "labels": list(map(printable, self._labels)),
        }
        style, script = _asset("page.css"), _asset("page.js")
        return Template(_asset("page.html")).substitute(
            style=style,
            style_hash=_hash(style),
            script=script,
            script_hash=_hash(script),
            report=json.dumps(report, separators=(",", ":")).replace(
                "<", "\\u003c"
            ),  # so that no text ends its element
            version=__version__,
        )


def _asset(name: str) -> str:
    """They are ASCII, so that their hashes hold whatever the encoding of standard output."""
    return files(__name__).joinpath(name).read_text("ascii")


def _hash(content: str) -> str:
    return f"sha256-{b64encode(sha256(content.encode()).digest()).decode()}"
