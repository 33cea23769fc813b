"""The default install, under its own ServiceAccount, harms nothing and lets no all-namespaces term by."""

import copy

import pytest

from tests.support.installed import Install
from tests.support.objects import claim, deployment, node, pod, repels, volume
from tests.support.process import until
from tests.support.storage import QUICK_BINDER, ebs_volume
from tests.support.traffic import HARMFUL, serving
from webhook.model.labels import HOSTNAME, ZONE
from webhook.model.revisions import IN_TERMS, TO_TERMS, WRITERS
from webhook.model.sites import REQUIRED
from webhook.volumes.topology import terms_of

FENCE = HARMFUL["spec"]["affinity"]


def revision(data, name="web-1"):
    return {
        "apiVersion": "apps/v1",
        "kind": "ControllerRevision",
        "metadata": {"name": name},
        "revision": 1,
        "data": data,
    }


def holding(affinity):
    return {"spec": {"template": {"$patch": "replace", **deployment(affinity=affinity)["spec"]["template"]}}}


def respelt(value, key, spelling):
    if isinstance(value, list):
        return [respelt(item, key, spelling) for item in value]
    if isinstance(value, dict):
        return {spelling if name == key else name: respelt(inner, key, spelling) for name, inner in value.items()}
    return value


EVERY_KEY = holding(
    repels("web", ZONE, namespaceSelector={"matchLabels": {}, "matchExpressions": [{"key": "a", "operator": "Exists"}]})
)
REFUSED = {
    "the term": holding(FENCE),
    "a long s": respelt(holding(FENCE), "spec", "\u017fpec"),
    **{key.upper(): respelt(EVERY_KEY, key, key.upper()) for key in (*TO_TERMS, *IN_TERMS)},
}
ADMITTED = {
    "no term": holding(None),
    "a term by host": holding(repels("web", HOSTNAME, namespaceSelector={})),
    "a null selector": holding(repels("web", ZONE, namespaceSelector=None)),
    "chosen namespaces": EVERY_KEY,
    "an operator's own data": {"Spec": {"Template": {"Spec": {"Affinity": "any"}}}},
    "a template of text": {"spec": {"template": "text"}},
    "another type of affinity": {"spec": {"template": {"spec": {"affinity": [1], "nodeSelector": "a=b"}}}},
    "terms that are no list": holding({"podAntiAffinity": {REQUIRED: "none"}}),
}


@pytest.fixture(scope="module")
def install(plane, tmp_path_factory):
    plane.create(node("metal-1"))
    with Install(plane, tmp_path_factory.mktemp("install")) as running:
        running.scale_up(1)
        serving(plane)
        yield running


@pytest.mark.usefixtures("install")
def test_a_share_with_a_zone_label_gets_its_pod_scheduled_among_nodes_with_none(plane):
    plane.start_scheduler()
    plane.start_controllers("persistentvolume-binder-controller", flags=QUICK_BINDER)
    share = volume("share", labels={ZONE: "dc-1"}, source={"nfs": {"server": "nfs.invalid", "path": "/"}})
    assert terms_of(plane.create(share)) == []
    plane.create(claim(volumeName="share"))
    user = plane.create(pod("user", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]))
    until(lambda: plane.get(user)["spec"].get("nodeName"), "the pod to be scheduled")

    plane.create(node("cloud-1", "us-east-1a"))
    until(lambda: terms_of(plane.create(ebs_volume(labels={ZONE: "us-east-1a"}), dry_run=True)), "a disk's patch")


def test_the_controller_makes_pods_from_a_revision_that_is_spelt_in_another_case(plane, install):
    """In kube-system berth is not asked, so this shows what it guards against."""
    plane.start_controllers("statefulset-controller")
    made = {**deployment("db", namespace="kube-system"), "kind": "StatefulSet"}
    made["spec"]["updateStrategy"] = {"rollingUpdate": {"partition": 5}}
    member = pod("db-0", namespace="kube-system")
    plane.create(made)
    current = until(lambda: plane.get(made)["status"].get("currentRevision"), "a revision")
    plane.patch(made, {"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "next"}]}}}})
    until(lambda: plane.get(made)["status"]["updateRevision"] != current, "the next revision")
    (stored,) = [
        r for r in plane.list("apps/v1", "ControllerRevision", "kube-system") if r["metadata"]["name"] == current
    ]
    replaced = copy.deepcopy(stored)
    replaced["data"]["spec"]["template"]["spec"]["Affinity"] = FENCE
    del replaced["metadata"]["resourceVersion"], replaced["metadata"]["uid"]
    plane.delete(stored)
    plane.create(replaced)

    def has_the_term():
        answer = plane.http.delete(plane.url_of(member), params={"gracePeriodSeconds": 0})
        return answer.ok and answer.json()["spec"].get("affinity") == FENCE

    until(has_the_term, "a pod with the term")


@pytest.mark.parametrize("berth_is", ["up", "down"])
def test_a_revision_is_judged_unless_the_controller_writes_it(plane, install, berth_is):
    if berth_is == "down":
        install.retire(install.endpoints[0])
    answers = {name: plane.post(revision(data), dry_run=True) for name, data in (REFUSED | ADMITTED).items()}
    assert [name for name, answer in answers.items() if answer.ok] == list(ADMITTED)
    refusal = "[anti-affinity-all-namespaces]" if berth_is == "up" else "failed calling webhook"
    assert all(refusal in answers[name].text for name in REFUSED)
    made, headers = revision(holding(FENCE)), {"Impersonate-User": WRITERS[0], "Impersonate-Group": "system:masters"}
    assert plane.http.post(plane.url_of(made, named=False), json=made, params={"dryRun": "All"}, headers=headers).ok


@pytest.mark.parametrize("mode", ["audit", "warning"])
def test_a_roll_out_refuses_nothing_while_berth_is_down(plane, install, tmp_path, mode):
    assert not install.endpoints
    refusable = [HARMFUL, revision(holding(FENCE)), ebs_volume("new", labels={ZONE: "a"})]
    install.change()
    until(lambda: not any(plane.post(obj, dry_run=True).ok for obj in refusable), "the default registration")
    (tmp_path / "policy.yaml").write_text(f"mode: {mode}")
    install.change("--policy", tmp_path / "policy.yaml", "--backstop")
    until(lambda: all(plane.post(obj, dry_run=True).ok for obj in refusable), "nothing to be refused")
