"""Proposes fixes for a workload that selects labels which only the old nodes have."""

from collections.abc import Iterator, Sequence
from typing import Any

from webhook.model.labels import ARCH, BETA_TO_GA, HOSTNAME, OS
from webhook.model.paths import Path, listed, mapping, sequence, value_at
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.framework.edits import REMOVE, Cost, Edit
from webhook.scheduling.report.fixes import Fix, checked
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode
from webhook.scheduling.simulate.verdict.judge import Depth, judge
from webhook.scheduling.simulate.work import Ask, Work
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.templates import NODE_AFFINITY


def selector_fixes(state: ClusterState, workload: Workload, models: Sequence[NewNode]) -> Iterator[Fix]:
    """Yields a fix that makes the workload select a new model of node, and one that relabels the model instead."""
    outcome = judge(state, workload, Ask(Work(0), risks=False), depth=Depth.WHETHER)
    edits = [found for model in models if (found := _toward(workload, model))]
    for edit, lacking in sorted(edits, key=lambda found: len(found[1])):
        if fix := next(checked(outcome, edit), None):
            yield fix
            if HOSTNAME not in lacking:
                labels = listed([f"{key}={value}" for key, value in lacking.items()])
                yield Fix((Edit(Cost.SETTING, f"give --with another Node that has {labels}"),), {}, {})
            return


def _toward(workload: Workload, model: NewNode) -> tuple[Edit, dict[str, str]] | None:
    """Returns an edit that makes the workload select the model, and the labels that the model lacks.

    In a node affinity, the edit widens the lists of the first term.
    """
    changes: list[tuple[Path, Any]] = []
    says, lacking = [], {}
    for key, value in mapping(value_at(workload.obj, at := (*workload.path, "nodeSelector"))).items():
        if (offered := model.labels.get(key)) != value:
            changes.append(((*at, key), REMOVE if offered is None else offered))
            says.append(f"select {key}={offered}" if offered is not None else f"stop selecting {key}")
            lacking[key] = value
    at = (*workload.path, *NODE_AFFINITY, "nodeSelectorTerms", 0, "matchExpressions")
    for position, written in enumerate(sequence(value_at(workload.obj, at))):
        key, values = written.get("key"), sequence(written.get("values"))
        if written.get("operator") == "In" and values and (offered := model.labels.get(key)) not in (None, *values):
            changes.append(((*at, position, "values"), [*values, offered]))
            says.append(f"add {offered} to the values of {key}")
            lacking[key] = values[0]
    platforms = [model.labels[key] for key in lacking if BETA_TO_GA.get(key, key) in (ARCH, OS) and key in model.labels]
    caveat = f", if its images are built for {' and '.join(platforms)}" if platforms else ""
    return (Edit(Cost.SETTING, " and ".join(says) + caveat, tuple(changes)), lacking) if changes else None
