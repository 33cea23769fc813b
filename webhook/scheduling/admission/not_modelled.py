"""Finds what a pod asks for that berth does not model. Each makes a verdict `unknown` rather than wrong."""

from collections.abc import Iterator

from webhook.model.paths import dig, sequence, show
from webhook.scheduling.admission import kueue
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.requests import containers
from webhook.scheduling.state.templates import TemplateInfo

GANGS = "gang scheduling, which a feature gate turns on from Kubernetes 1.35, is not modelled"


def uncertainties(state: ClusterState, template: TemplateInfo) -> Iterator[Uncertainty]:
    spec, path = template.spec, template.path
    scheduler = spec.get("schedulerName") or "default-scheduler"
    if scheduler != "default-scheduler" and not spec.get("nodeName"):
        message = f"scheduler {show(scheduler)} places these pods, and only the default scheduler is modelled"
        yield Uncertainty((*path, "schedulerName"), message, total=True)
    if gates := [dig(gate, "name") for gate in sequence(spec.get("schedulingGates"))]:
        message = f"scheduling gates {show(gates)} hold the pod back, and whoever lifts them may change its placement"
        if kueue.GATE in gates:
            message = kueue.wait_in(state, template.labels.get(kueue.QUEUE_LABEL, ""), template, 1).message
        yield Uncertainty((*path, "schedulingGates"), message, total=True)
    if spec.get("resourceClaims"):
        yield Uncertainty((*path, "resourceClaims"), "resource claims (dynamic resource allocation) are not modelled")
    for field in ("schedulingGroup", "workloadRef"):
        if spec.get(field):
            yield Uncertainty((*path, field), GANGS)
    # This holds on any version, since one that is too old for these refuses the pod or drops the field.
    if needed := _declared_feature(template):
        message = f"{needed} needs Kubernetes 1.36 or later and a node that declares it, which is not modelled"
        yield Uncertainty(path, message)


def _declared_feature(template: TemplateInfo) -> str:
    if template.spec.get("hostNetwork") is True and template.spec.get("hostUsers") is False:
        return "hostNetwork in a user namespace"
    for _, container in containers(template.spec):
        if any(dig(rule, "action") == "RestartAllContainers" for rule in sequence(container.get("restartPolicyRules"))):
            return "RestartAllContainers"
        if any(dig(mount, "bindMountOptions") for mount in sequence(container.get("volumeMounts"))):
            return "bindMountOptions"
    return ""
