"""Models Kueue (kubernetes-sigs/kueue, pkg/scheduler/flavorassigner), which suspends a Job until it admits it.

berth tells where Kueue never would. It does not follow quota that is in use or borrowed.
"""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.model.amounts import describe_amount, parse_amount
from webhook.model.paths import Obj, dig, mapping, sequence, show, text
from webhook.policy.scheduling import Taint
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import taints_of
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import NO_TERMS

QUEUE_LABEL, GATE = "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/admission"


class Wait(NamedTuple):
    """Says why Kueue has not admitted a workload."""

    message: str
    is_lasting: bool = False
    taint: Taint | None = None  # Tolerating this taint would end the wait.


def wait_in(state: ClusterState, queue: str, template: TemplateInfo, pods: int) -> Wait:
    start = f"it waits for Kueue's queue {show(queue)}"
    cause = next(_obstacles(state, queue, template, pods), None) if state.objects("ClusterQueue") else None
    if cause:
        return cause._replace(message=f"{start}, {cause.message}", is_lasting=True)
    return Wait(f"{start}, which starts it once there is quota; see its Workload's conditions")


def _obstacles(state: ClusterState, queue: str, template: TemplateInfo, pods: int) -> Iterator[Wait]:
    local = state.get("LocalQueue", queue, template.namespace)
    name = text(dig(local, "spec", "clusterQueue"))
    spec = mapping(dig(state.get("ClusterQueue", name), "spec"))
    if local is None or state.get("ClusterQueue", name) is None:
        if state.listed("LocalQueue", template.namespace):
            yield Wait(f"whose ClusterQueue {show(name)} does not exist" if local else "which does not exist")
        return
    if {dig(local, "spec", "stopPolicy"), spec.get("stopPolicy")} & {"Hold", "HoldAndDrain"}:
        yield Wait("which is stopped by a stopPolicy")
    may_borrow = bool(spec.get("cohort") or spec.get("cohortName"))
    needs = {resource: amount * pods for resource, amount in template.requests.items()}
    for group in sequence(spec.get("resourceGroups")):
        if needs.keys() & map(text, sequence(dig(group, "coveredResources"))):
            flavors = [
                _refusal(state, flavor, template, {} if may_borrow else needs)
                for flavor in sequence(dig(group, "flavors"))
            ]
            if flavors and all(flavors):
                yield from filter(None, flavors)


def _refusal(state: ClusterState, quotas: Obj, template: TemplateInfo, needs: dict[str, int]) -> Wait | None:
    name = text(dig(quotas, "name"))
    flavor, words = state.get("ResourceFlavor", name), f"ResourceFlavor {show(name)}"
    if flavor is None:
        return Wait(f"whose {words} does not exist") if state.listed("ResourceFlavor") else None
    added = TemplateInfo("", {}, {"tolerations": dig(flavor, "spec", "tolerations")}, None, {}, NO_TERMS)
    for taint in taints_of(dig(flavor, "spec", "nodeTaints")):
        if not template.tolerates(taint) and not added.tolerates(taint):
            return Wait(f"and does not tolerate the taint {taint} of its {words}", taint=taint)
    labels = mapping(dig(flavor, "spec", "nodeLabels"))
    for _, wanted in template.node_selector:
        if wanted.key in labels and not wanted.accepts(labels[wanted.key]):
            return Wait(f"and its nodeSelector rules out {wanted.key}={labels[wanted.key]} of its {words}")
    for quota in sequence(dig(quotas, "resources")):
        resource, most = text(dig(quota, "name")), parse_amount(dig(quota, "nominalQuota"))
        if most is not None and needs.get(resource, 0) > most:
            asked, has = (describe_amount(resource, amount) for amount in (needs[resource], most))
            return Wait(f"and needs {asked} of {resource}, where its {words} has a quota of {has}")
    return None
