"""Reads CloudNativePG's Clusters and Poolers (pkg/specs and pkg/reconciler/persistentvolumeclaim)."""

from collections.abc import Iterator
from itertools import chain

from webhook.model.custom_resources import CLOUDNATIVE_PG
from webhook.model.labels import HOSTNAME
from webhook.model.owners import Owner
from webhook.model.paths import Path, dig, mapping, text
from webhook.model.sites import AFFINITY_PARTS, REQUIRED
from webhook.scheduling.controllers.custom.resource import CLAIMS, POD_SPEC, TEMPLATE, CustomResource, Pods, numbered
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.state.templates import TemplateInfo

_CLUSTER, _ROLE, _INSTANCE = "cnpg.io/cluster", "cnpg.io/podRole", "cnpg.io/instanceName"
_APP = "app.kubernetes.io/"
_UNKNOWN_LABELS = ("cnpg.io/", _APP + "version", "role", "postgresql")
_AFFINITY = ("spec", "affinity")
_PATCH = ("metadata", "annotations", "cnpg.io/podPatch")


def cluster(resource: CustomResource) -> Iterator[Pods]:
    is_owned = resource.owned_by(resource.as_owner)

    def is_own(template: TemplateInfo) -> bool:
        """Says whether pods are this Cluster's, including those of the Jobs that set an instance up."""
        labels = template.labels
        is_labelled = labels.get(_CLUSTER) == resource.name and (labels.get(_ROLE) == "instance" or _INSTANCE in labels)
        return is_labelled or (template.owner is not None and template.owner.kind == "Cluster" and is_owned(template))

    pods = Pods(("spec",), resource.as_owner, is_own, unknown_labels=_UNKNOWN_LABELS)
    pods.labels = _labels(resource.name, "instance", "database")
    resource.copy_count(pods, ("spec", "instances"))
    if resource.get("metadata", "annotations", "cnpg.io/hibernation") == "on":
        pods.count, pods.count_field = 0, ""
        pods.notes.append("It is hibernated, so it runs no pods.")
    pods.put(POD_SPEC, {"containers": [{"name": "postgres"}]}, pods.at)
    resource.copy(pods, (*TEMPLATE, "metadata", "labels"), ("spec", "inheritedMetadata", "labels"))
    resource.copy(pods, (*POD_SPEC, "containers", 0, "resources"), ("spec", "resources"))
    for field in ("priorityClassName", "schedulerName"):
        resource.copy(pods, (*POD_SPEC, field), ("spec", field))
    for role, keys in CLOUDNATIVE_PG.items():
        resource.copy(pods, (*POD_SPEC, *(("affinity", role) if role in AFFINITY_PARTS else (role,))), ("spec", *keys))
    _keep_apart(resource, pods)
    _name_instances(resource, pods)
    _claims(resource, pods)
    if resource.get(*_PATCH):
        pods.uncertainties.append(Uncertainty(_PATCH, "this patch to its pods is not applied", total=True))
    yield pods


def pooler(resource: CustomResource) -> Iterator[Pods]:
    owner = Owner("apps", "Deployment", resource.name)
    pods = Pods(("spec",), owner, resource.owned_by(owner), unknown_labels=_UNKNOWN_LABELS)
    labels = _labels(resource.text("spec", "cluster", "name"), "pooler", "pooler")
    pods.labels, pods.revision_label = {**labels, "cnpg.io/poolerName": resource.name}, "pod-template-hash"
    resource.copy_count(pods, ("spec", "instances"))
    resource.copy_template(pods, TEMPLATE, optional=True)
    if all(dig(container, "name") != "pgbouncer" for container in pods.items((*POD_SPEC, "containers"))):
        pods.add((*POD_SPEC, "containers"), {"name": "pgbouncer"}, pods.at)
    yield pods


def _labels(cluster_name: str, role: str, component: str) -> dict[str, str]:
    app = {"name": "postgresql", "instance": cluster_name, "component": component, "managed-by": "cloudnative-pg"}
    return {_CLUSTER: cluster_name, _ROLE: role, **{_APP + key: value for key, value in app.items()}}


def _keep_apart(resource: CustomResource, pods: Pods) -> None:
    if resource.get(*_AFFINITY, "enablePodAntiAffinity") is False:
        return
    type_at, key_at = (*_AFFINITY, "podAntiAffinityType"), (*_AFFINITY, "topologyKey")
    selector = {"matchLabels": {_CLUSTER: resource.name, _ROLE: "instance"}}
    term = {"labelSelector": selector, "topologyKey": resource.text(*key_at) or HOSTNAME}
    if resource.get(*type_at) == "required":
        added = pods.add((*POD_SPEC, "affinity", "podAntiAffinity", REQUIRED), term, type_at)
        pods.put((*added, "topologyKey"), term["topologyKey"], key_at, copied=True)
        says = "set podAntiAffinityType: preferred, if its instances may share a failure domain"
        pods.fixes.append(Edit(Cost.SOFTEN, says, ((type_at, "preferred"),)))
    elif resource.get(*type_at) in (None, "", "preferred"):
        pods.preferred_apart = term


def _name_instances(resource: CustomResource, pods: Pods) -> None:
    """Names the instances, keeping the existing names first.

    A replaced instance leaves a gap in the numbers, and a stopped one still has its claims.
    """
    claims = resource.state.objects("PersistentVolumeClaim", resource.namespace)
    labels = [mapping(dig(claim, "metadata", "labels")) for claim in claims]
    stopped = sorted(
        text(claim_labels.get(_INSTANCE)) for claim_labels in labels if claim_labels.get(_CLUSTER) == resource.name
    )
    running = resource.running(lambda template: pods.is_own(template) and "cnpg.io/jobRole" not in template.labels)
    known = dict.fromkeys(filter(None, (*running, *stopped)))
    pods.names = lambda: chain(known, (name for name in numbered(resource.name, 1) if name not in known))
    pods.put(("spec", "podManagementPolicy"), "Parallel", pods.at)


def _claims(resource: CustomResource, pods: Pods) -> None:
    """Adds the claim templates. Each claim is named after its instance, with the template's name as a suffix."""
    pods.claim_name, pods.words = lambda suffix, pod: pod + suffix, {"storageClassName": "storageClass"}
    volumes: dict[str, Path] = {"": ("spec", "storage"), "-wal": ("spec", "walStorage")}
    for at in resource.items("spec", "tablespaces"):
        name = resource.text(*at, "name").lower().replace("$", "_").replace("_", "-")
        volumes[f"-tbs-{'1' + name[1:] if name.startswith('-') else name}"] = (*at, "storage")
    for suffix, at in volumes.items():
        if resource.get(*at) is not None:
            spec = {"accessModes": ["ReadWriteOnce"], **mapping(resource.get(*at, "pvcTemplate"))}
            added = pods.add(CLAIMS, {"metadata": {"name": suffix}, "spec": spec}, at)
            resource.copy(pods, (*added, "spec", "storageClassName"), (*at, "storageClass"))
            resource.copy(pods, (*added, "spec", "resources", "requests", "storage"), (*at, "size"))
