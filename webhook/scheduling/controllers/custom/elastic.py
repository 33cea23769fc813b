"""Reads Elasticsearch and Kibana (ECK's pkg/controller/elasticsearch/nodespec and pkg/controller/common/defaults)."""

from collections.abc import Iterator
from functools import partial

from webhook.model.labels import HOSTNAME
from webhook.model.owners import Owner
from webhook.model.paths import Path, dig, mapping, value_at
from webhook.scheduling.controllers.custom.resource import (
    CLAIMS,
    POD_SPEC,
    CustomResource,
    Pods,
    has_resources,
    numbered,
)
from webhook.scheduling.controllers.statefulset import POD_INDEX, POD_NAME
from webhook.scheduling.errors import Uncertainty

_ELASTICSEARCH, _KIBANA, _TYPE = "elasticsearch.k8s.elastic.co/", "kibana.k8s.elastic.co/", "common.k8s.elastic.co/type"
_MEMORY = "2Gi"
_DATA = "elasticsearch-data"
_DATA_CLAIM = {
    "metadata": {"name": _DATA},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}
_ROLES = ("master", "data", "ingest", "ml", "data_hot", "data_warm", "data_cold", "data_frozen", "data_content")
_CONTAINERS = (*POD_SPEC, "containers")


def elasticsearch(resource: CustomResource) -> Iterator[Pods]:
    node_sets = resource.items("spec", "nodeSets")
    zone_aware = [(*at, "zoneAwareness") for at in node_sets if resource.get(*at, "zoneAwareness") is not None]
    cluster = {_ELASTICSEARCH + "cluster-name": resource.name}
    for at in node_sets:
        name = resource.text(*at, "name")
        owner = Owner("apps", "StatefulSet", f"{resource.name}-es-{name}")
        pods = Pods(at, owner, resource.owned_by(owner), name, names=partial(numbered, owner.name))
        pods.labels = {
            **cluster,
            _TYPE: "elasticsearch",
            _ELASTICSEARCH + "statefulset-name": owner.name,
            **_role_labels(resource, at),
        }
        pods.revision_label, pods.unknown_labels = "controller-revision-hash", (_ELASTICSEARCH, POD_NAME, POD_INDEX)
        pods.put(("spec", "podManagementPolicy"), "Parallel", at)
        _complete(resource, pods, "elasticsearch")
        if value_at(pods.stand_in, (*POD_SPEC, "affinity")) is None:
            pods.preferred_apart = {"labelSelector": {"matchLabels": cluster}, "topologyKey": HOSTNAME}
        resource.copy(pods, CLAIMS, (*at, "volumeClaimTemplates"))
        if not pods.items(CLAIMS) and not any(
            dig(volume, "name") == _DATA for volume in pods.items((*POD_SPEC, "volumes"))
        ):
            pods.add(CLAIMS, _DATA_CLAIM, at)
            pods.notes.append(
                "It has no volumeClaimTemplates, so the operator claims 1Gi of the default class for each."
            )
        if zone_aware:  # One node set's zoneAwareness bears on all of them.
            message = "the spread and the node affinity that the operator adds for zoneAwareness are not modelled"
            pods.uncertainties.append(Uncertainty(zone_aware[0], message))
        yield pods


def kibana(resource: CustomResource) -> Iterator[Pods]:
    owner = Owner("apps", "Deployment", f"{resource.name}-kb")
    pods = Pods(("spec",), owner, resource.owned_by(owner), revision_label="pod-template-hash")
    pods.labels, pods.unknown_labels = {_KIBANA + "name": resource.name, _TYPE: "kibana"}, (_KIBANA,)
    _complete(resource, pods, "kibana")
    yield pods


def _role_labels(resource: CustomResource, at: Path) -> dict[str, str]:
    """Returns a node set's role labels. Without `node.roles` they follow older settings, and are left unknown."""
    config = mapping(resource.get(*at, "config"))
    roles = config.get("node.roles", dig(config, "node", "roles"))
    if not isinstance(roles, list):
        return {}
    return {f"{_ELASTICSEARCH}node-{role}": "true" if role in roles else "false" for role in _ROLES}


def _complete(resource: CustomResource, pods: Pods, container: str) -> None:
    resource.copy_count(pods, (*pods.at, "count"), default=0)
    resource.copy_template(pods, (*pods.at, "podTemplate"), optional=True)
    names = [dig(container, "name") for container in pods.items(_CONTAINERS)]
    if container in names:
        main = (*_CONTAINERS, names.index(container))
    else:
        main = pods.add(_CONTAINERS, {"name": container}, pods.at)
    shorthands = [(side, name) for side in ("requests", "limits") for name in ("cpu", "memory")]
    for keys in shorthands:
        if resource.get(*pods.at, "resources", *keys) is not None:
            resource.copy(pods, (*main, "resources", *keys), (*pods.at, "resources", *keys))
    if not has_resources(value_at(pods.stand_in, main)):
        pods.put((*main, "resources"), {"requests": {"memory": _MEMORY}, "limits": {"memory": _MEMORY}}, pods.at)
        pods.notes.append(f"It sets no resources, so the operator's default is used: {_MEMORY} of memory.")
    for i, init in enumerate(pods.items((*POD_SPEC, "initContainers"))):
        if not has_resources(init):
            pods.inherit((*POD_SPEC, "initContainers", i, "resources"), (*main, "resources"))
    if any(resource.get("spec", "monitoring", what, "elasticsearchRefs") for what in ("metrics", "logs")):
        message = "the sidecars that the operator adds for monitoring ask for room too, which is not modelled"
        pods.uncertainties.append(Uncertainty(("spec", "monitoring"), message))
