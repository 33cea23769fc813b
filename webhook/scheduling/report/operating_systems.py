"""Finds a workload that the scheduler may put on Linux or on Windows. An image is seldom built for both."""

from webhook.model.labels import OS
from webhook.model.paths import dig, listed, printable, text
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.budgets import is_healthy
from webhook.scheduling.simulate.verdict.outcome import Outcome


def mixed_systems(outcome: Outcome) -> tuple[Reason, Edit] | None:
    state, template = outcome.state, outcome.template
    systems = state.nodes.labels.get(OS, {})
    if len(systems) < 2 or template.bypasses_scheduler or not outcome.pods:
        return None
    meant = template.meant_nodes(state.nodes) & (-1 if template.daemon else outcome.now.cycle.pinned(outcome.pods[0]))
    among = {system: nodes & meant for system, nodes in systems.items() if nodes & meant}
    ready = state.on_nodes(pod for pod in outcome.own if pod.bound and is_healthy(state, pod))
    runs_on = {state.nodes.by_name[pod.node].labels.get(OS, "") for pod in ready}
    if len(among) < 2 or among.keys() <= runs_on:
        return None
    wanted = text(dig(template.spec, "os", "name")) or next(iter(runs_on - {""}), "linux")
    others = [f"{system} ({state.nodes.listed(nodes, 2)})" for system, nodes in among.items() if system != wanted]
    message = f"it does not select {OS}, so the scheduler may put a pod on {listed(others)} as well as on {wanted}"
    if dig(template.spec, "os"):
        message += "; the scheduler ignores os.name, and the kubelet then rejects the pod"
    path = (*template.path, "nodeSelector")
    edit = Edit(Cost.SETTING, f"add the nodeSelector {OS}: {wanted}", (((*path, OS), wanted),))
    return Reason("operating-system", path, printable(message)), edit
