"""kubectl, the real API server, scheduler and controllers, and berth under gunicorn over TLS."""

import pytest

from tests.support.objects import (
    claim,
    deployment,
    expr,
    namespace,
    node,
    pod,
    preferred,
    repels,
    required,
    term,
    volume,
)
from tests.support.process import berth, until
from tests.support.server import Server
from tests.support.storage import ebs_volume
from webhook.model.labels import BETA_REGION, BETA_ZONE, HOSTNAME, NAMESPACE_NAME, REGION, ZONE

RULE = "anti-affinity-all-namespaces"
ROLLOUT = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "rollouts.argoproj.io"},
    "spec": {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": "Rollout", "plural": "rollouts"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}
OLD_DEPLOYMENT = deployment("old", affinity=repels("nobody", ZONE, namespaceSelector={}))
OLD_VOLUME = volume("old", labels={BETA_ZONE: "c"})
BACKFILLED = ebs_volume("backfilled", labels={BETA_ZONE: "a"})
IMPOSSIBLE = {
    "disjoint": required(term(expr(ZONE, "In", "a"), expr(ZONE, "In", "b"))),
    "bound": required(term(expr("cores", "Gt", "abc"))),
    "names": required({"matchFields": [expr("metadata.name", "In", "node-a"), expr("metadata.name", "In", "node-b")]}),
    "preferred": preferred(term(expr("cores", "Gt", "-1"))),
}


@pytest.fixture(scope="module")
def server(plane, tmp_path_factory):
    """berth, installed into a cluster that already holds things that it would refuse."""
    plane.start_scheduler()
    controllers = ("deployment-controller", "replicaset-controller", "persistentvolume-binder-controller")
    plane.start_controllers(*controllers, flags=["--pvclaimbinder-sync-period=1s"])
    for zone in "abc":
        plane.create(node(f"node-{zone}", zone, labels={REGION: "r"}))
    stuck = pod("stuck", affinity=repels("nobody", ZONE, namespaceSelector={}))
    stuck["metadata"]["finalizers"] = ["example.com/hold"]
    old_pods = [pod(name, affinity=affinity) for name, affinity in IMPOSSIBLE.items()]
    for obj in (ROLLOUT, OLD_DEPLOYMENT, OLD_VOLUME, stuck, namespace("tenant"), *old_pods):
        plane.create(obj)
    apply(plane, BACKFILLED)
    with Server(tmp_path_factory.mktemp("berth"), workers=2) as running:
        running.register(plane)
        yield running


pytestmark = pytest.mark.usefixtures("server")


def apply(plane, obj, *flags, check=True):
    return plane.kubectl("apply", "-f", "-", *flags, stdin=obj, check=check)


def placed(plane, obj):
    return until(lambda: plane.get(obj)["spec"].get("nodeName"), "the pod to be scheduled")


def use(plane, name):
    """Claim the volume, and give the node on which its pod lands."""
    plane.create(claim(name, volumeName=name))
    user = plane.create(pod(f"uses-{name}", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}]))
    return placed(plane, user)


@pytest.mark.parametrize("make", [pod, deployment])
def test_kubectl_shows_the_denial(plane, make):
    done = apply(plane, make(affinity=repels("web", REGION, namespaceSelector={})), check=False)
    assert done.returncode == 1
    assert all(part in done.stderr for part in ("Forbidden", f"[{RULE}]", "[0].topologyKey", REGION, "Fix: "))


@pytest.mark.parametrize(
    "scope",
    [
        {},
        {"namespaces": []},
        {"namespaceSelector": {"matchLabels": {"team": "a"}}},
        {"namespaceSelector": term(expr(NAMESPACE_NAME, "DoesNotExist"))},
        {"namespaceSelector": {}},
        {"namespaceSelector": term(expr(NAMESPACE_NAME, "Exists"))},
        {"namespaceSelector": term(expr("team", "NotIn", "a"), expr("x", "DoesNotExist"))},
    ],
    ids=range(7),
)
def test_denied_exactly_where_the_scheduler_would_fence_a_stranger_out(plane, request, scope):
    app = f"fence-{request.node.callspec.id}"
    affinity = repels(app, REGION, **scope)
    denied = RULE in plane.post(pod(app, affinity=affinity), dry_run=True).text
    placed(plane, plane.create(pod(app, namespace="kube-system", affinity=affinity)))  # berth is not called there
    assert denied == (plane.node_of(plane.create(pod(app, namespace="tenant"))) is None)


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_what_is_denied_as_impossible_does_stay_pending(plane, name):
    assert plane.node_of(pod(name)) is None
    rule = "preferred-term-unparsable" if name == "preferred" else "node-selector-unsatisfiable"
    assert rule in plane.post(pod("again", affinity=IMPOSSIBLE[name])).json()["message"]


def test_dead_terms_only_warn_and_the_sound_one_decides(plane):
    obj = pod("alive", affinity=required({}, term(expr("cores", "Gt", "abc")), term(expr(ZONE, "In", "b"))))
    assert apply(plane, obj).stderr.count("Warning: [node-selector-dead-term]") == 2
    assert placed(plane, obj) == "node-b"


def test_a_pinned_pod_is_never_scored_and_so_only_warned(plane):
    obj = pod("pinned", affinity=IMPOSSIBLE["preferred"], nodeSelector={HOSTNAME: "node-c"})
    assert "Warning: [preferred-term-unparsable]" in apply(plane, obj).stderr
    assert placed(plane, obj) == "node-c"


def test_a_merged_label_key_is_no_clash(plane):
    affinity = repels("merged", HOSTNAME, matchLabelKeys=["rev"])
    assert not apply(plane, pod("merged", labels={"app": "merged", "rev": "1"}, affinity=affinity)).stderr


def test_a_custom_resource_is_checked_by_berth_and_a_built_in_by_the_api_server(plane):
    obj = deployment("names", affinity=required({"matchFields": [expr("metadata.name", "In", "a", "b")]}))
    assert "berth" not in apply(plane, obj, check=False).stderr
    refusal = apply(plane, {**obj, "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}, check=False).stderr
    assert all(part in refusal for part in ("[node-selector-invalid]", "node field selector", "one term per name"))


def test_an_old_violation_keeps_running(plane, server):
    plane.patch(OLD_DEPLOYMENT, {"metadata": {"labels": {"team": "a"}}, "spec": {"replicas": 3}})
    plane.kubectl("rollout", "restart", "deployment/old")
    until(lambda: len(plane.list("v1", "Pod", labelSelector="app=old")) == 4, "its controllers to make new pods")
    assert server.metric("berth_decisions_total", rule=RULE, outcome="controller") >= 4
    worse = {"spec": {"template": {"spec": {"affinity": repels("nobody", REGION, namespaceSelector={})}}}}
    assert RULE in plane.patch(OLD_DEPLOYMENT, worse, check=False).json()["message"]
    plane.delete(pod("stuck"))
    plane.patch(pod("stuck"), {"metadata": {"finalizers": None}})
    assert plane.http.get(plane.url_of(pod("stuck"))).status_code == 404


def test_an_owner_reference_is_no_excuse(plane):
    forged = pod("forged", affinity=repels("web", ZONE, namespaceSelector={}))
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "old", "uid": "1", "controller": True}
    forged["metadata"]["ownerReferences"] = [owner]
    assert plane.post(forged).status_code == 403


@pytest.mark.parametrize("zone", "abc")
def test_a_volume_is_patched_and_its_pod_follows_it(plane, zone):
    name = f"disk-{zone}"
    apply(plane, ebs_volume(name, labels={BETA_ZONE: zone, BETA_REGION: "r"}))
    stored = plane.get(volume(name))
    assert stored["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"] == [
        term(expr(ZONE, "In", zone), expr(REGION, "In", "r"))
    ]
    # The scheduler also reads labels. Without them, only the patch can place the pod.
    plane.patch(stored, {"metadata": {"labels": None}})
    assert use(plane, name) == f"node-{zone}"


@pytest.mark.parametrize("verb", [["apply"], ["apply", "--server-side"], ["replace"]], ids=" ".join)
@pytest.mark.parametrize("terms", [None, [term(expr("disk", "Exists")), {}]], ids=["bare", "terms"])
def test_the_original_manifest_applies_again(plane, verb, terms):
    obj = ebs_volume("again", labels={BETA_ZONE: "a"}, terms=terms)
    apply(plane, obj, *verb[1:])
    before = plane.get(obj)
    plane.kubectl(*verb, "-f", "-", stdin=obj)
    after = plane.get(obj)
    plane.delete(obj)
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], before["metadata"]["labels"])


def test_an_older_volume_binds_unpatched(plane):
    assert use(plane, "old") == "node-c"
    assert "nodeAffinity" not in plane.get(OLD_VOLUME)["spec"]


def test_berth_patch_backfills_an_older_volume(plane):
    apply(plane, berth("patch", "-", stdin=plane.kubectl("get", "pv", "backfilled", "-o", "yaml").stdout).stdout)
    assert plane.get(BACKFILLED)["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"] == [
        term(expr(ZONE, "In", "a"))
    ]
    apply(plane, BACKFILLED)


def test_a_conflict_is_denied_and_a_blind_disk_is_warned_of(plane):
    wrong = volume("wrong", labels={ZONE: "zone-a"}, terms=[term(expr(ZONE, "In", "zone-b"))])
    refusal = apply(plane, wrong, check=False).stderr
    assert all(part in refusal for part in ("[volume-topology-conflict]", "zone-a", "zone-b"))
    blind = volume("blind", source={"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}})
    assert 'disk "vol-1" has no zone label' in apply(plane, blind).stderr


def test_an_invalid_volume_gets_the_api_servers_own_answer(plane):
    for obj in (volume(labels={ZONE: "a"}, terms=[]), volume(labels={ZONE: "a"}, source={"local": {"path": "/x"}})):
        assert plane.post(obj).status_code == 422
