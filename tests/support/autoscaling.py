"""Clusters with Karpenter or cluster-autoscaler, for tests of scheduling."""

import yaml

from tests.support.explaining import state_with
from tests.support.generated import named
from tests.support.objects import node
from webhook.autoscaler_status import reduced_status
from webhook.forecast import silent
from webhook.model.labels import ARCH, INSTANCE_TYPE, OS
from webhook.scheduling.report.disruption.drain import together
from webhook.scheduling.report.disruption.outage import OutageCase, outages

AWS, AUTO, AZURE = "EC2NodeClass", "NodeClass", "AKSNodeClass"
_VERSIONS = {AWS: "karpenter.k8s.aws/v1", AUTO: "eks.amazonaws.com/v1", AZURE: "karpenter.azure.com/v1beta1"}


def conditions(**statuses):
    return {"conditions": [{"type": name, "status": status} for name, status in statuses.items()]}


def node_pool(*requirements, kind=AWS, name="main", labels=None, spec=None, template=None, **fields):
    reference = {"group": _VERSIONS[kind].partition("/")[0], "kind": kind, "name": "default"}
    inner = {"nodeClassRef": reference, "requirements": list(requirements), **(template or {})}
    spec = {"template": {"metadata": {"labels": labels}, "spec": inner}, **(spec or {})}
    return named("karpenter.sh/v1", "NodePool", name, spec=spec, **{"status": conditions(Ready="True"), **fields})


def node_class(kind=AWS, **fields):
    return named(_VERSIONS[kind], kind, "default", **fields)


def made(name, zone="a", instance_type="m6i.2xlarge", labels=None, **more):
    """A node of the NodePool `main`, with 8 CPUs."""
    own = {"karpenter.sh/nodepool": "main", INSTANCE_TYPE: instance_type, OS: "linux", ARCH: "amd64"}
    return node(name, zone, labels={**own, "karpenter.sh/capacity-type": "on-demand", **(labels or {})}, **more)


def group(name, target, most, scale_up="NoActivity", registered=None):
    counts = {"registered": {"total": target if registered is None else registered}}
    health = {"status": "Healthy", "nodeCounts": counts, "cloudProviderTarget": target, "minSize": 0, "maxSize": most}
    return {"name": name, "health": health, "scaleUp": {"status": scale_up}}


def status_map(text, namespace="kube-system"):
    return named("v1", "ConfigMap", "cluster-autoscaler-status", namespace, data={"status": text})


def status(*groups, **fields):
    """cluster-autoscaler's ConfigMap, as a snapshot keeps it."""
    return reduced_status(status_map(yaml.safe_dump({"autoscalerStatus": "Running", "nodeGroups": groups, **fields})))


def drain_of(objects, name="n1", **known):
    """Returns the verdict, and the reasons and fixes as one text."""
    (found,) = together(state_with(objects, **known), [name]).nodes
    words = [reason.message for pod in found.pods for reason in pod.reasons]
    return found.verdict, "\n".join([*words, *(f"Fix: {fix.says}" for fix in found.fixes)])


def outage_of(objects, zone="a"):
    """Returns each workload's verdict, by name."""
    state = state_with(objects)
    (report,) = outages(state, [OutageCase(zone, state.nodes.zones()[zone], zone)], silent)
    return {workload.key.name: workload.verdict for workload in report.workloads}
