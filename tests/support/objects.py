"""Small Kubernetes objects for tests."""

import base64
import json

import jsonpatch

from webhook.model.labels import HOSTNAME, ZONE
from webhook.model.sites import PREFERRED, REQUIRED


def pod_spec(**spec):
    return {"containers": [{"name": "app", "image": "app"}], **spec}


def pod(name="web", *, namespace="default", labels=None, **spec):
    metadata = {"name": name, "namespace": namespace, "labels": {"app": name} if labels is None else labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(**spec)}


def deployment(name="web", *, namespace="default", replicas=1, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**spec)}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    }


def volume(name="disk", *, labels=None, terms=None, source=None, **spec):
    source = source or {"csi": {"driver": "disk.example.com", "volumeHandle": name}}
    if terms is not None:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, **({} if labels is None else {"labels": labels})},
        "spec": {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], **source, **spec},
    }


def claim(name="data", *, namespace="default", **spec):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **spec},
    }


def node(name, zone=None, *, labels=None, allocatable=None, **spec):
    room = {"cpu": "8", "memory": "32Gi", "pods": "110", **(allocatable or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}},
        "spec": spec,
        "status": {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def namespace(name, labels=None):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}}


def expr(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def term(*expressions):
    return {"matchExpressions": list(expressions)}


def required(*terms):
    """An `affinity` with these required node selector terms."""
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def preferred(*terms):
    return {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": term} for term in terms]}}


def repels(app, key, **more):
    """An `affinity` with one required anti-affinity term."""
    return {
        "podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **more}]}
    }


def review(obj, *, old=None, user="alice", groups=(), version="v1", **request):
    group, _, api_version = obj["apiVersion"].rpartition("/")
    return {
        "apiVersion": f"admission.k8s.io/{version}",
        "kind": "AdmissionReview",
        "request": {
            "uid": "uid-1",
            "kind": {"group": group, "version": api_version, "kind": obj["kind"]},
            "namespace": obj["metadata"].get("namespace", ""),
            "operation": "CREATE" if old is None else "UPDATE",
            "userInfo": {"username": user, "groups": list(groups)},
            "object": obj,
            "oldObject": old,
            **request,
        },
    }


def patched(obj, response):
    """The object after the patch in a review's response."""
    return jsonpatch.apply_patch(obj, json.loads(base64.b64decode(response["patch"]))) if "patch" in response else obj
