"""What the rules say under each Kubernetes version: in `check` and `audit`, and at admission."""

import json

import pytest

from tests.support.checking import findings, resource
from tests.support.explaining import apart, spread, stateful_set
from tests.support.objects import deployment, expr, node, pod, required, review, term, volume
from webhook.model.labels import ZONE
from webhook.model.versions import Version, parse_version
from webhook.server.service import Service
from webhook.server.settings import Settings


def comparing(value="900", **more):
    return {"tolerations": [{"key": "sla", "operator": "Gt", "value": value, **more}]}


def rollout(**spec):
    return resource("argoproj.io", "Rollout", "spec", deployment(**spec)["spec"])


def stored(obj):
    return {**obj, "metadata": {**obj["metadata"], "uid": "1"}}


BAD_VALUE, IN_A, IN_B = term(expr("pool", "In", "a b")), term(expr(ZONE, "In", "a")), term(expr(ZONE, "In", "b"))
BESIDE_A_SOUND_TERM, ALONE = {"affinity": required(BAD_VALUE, IN_A)}, {"affinity": required(BAD_VALUE)}
SPREAD_CLASH = spread(ZONE, matchLabelKeys=["app"])
MERGED_SPREAD = spread(ZONE, matchLabelKeys=["app"], labelSelector=term(expr("app", "In", "web")))
EXISTS_WITH_VALUE = {"tolerations": [{"key": "k", "operator": "Exists", "value": "v"}]}
UNHEARD_OF = {"tolerations": [{"key": "k", "operator": "Matches", "value": "v"}]}
MOVED = volume(labels={ZONE: "a"}, terms=[IN_B])

TOLERATION, GATED = "error toleration-invalid", "warning toleration-invalid"
SELECTOR, DEAD = "error node-selector-invalid", "warning node-selector-dead-term"
UNSATISFIABLE, SPREAD = "error node-selector-unsatisfiable", "error topology-spread-invalid"
CLASH, DROPPED = "warning match-label-keys-clash", "warning field-dropped"
CONFLICT = "error volume-topology-conflict"

# An object, and its findings under each version. None is the default.
CHECKED = {
    "Gt": (deployment(**comparing()), {None: [TOLERATION], "1.34": [TOLERATION], "1.35": [GATED], "1.38": [GATED]}),
    "Gt in a custom resource": (rollout(**comparing()), {"1.34": [TOLERATION], "1.37": [GATED]}),
    "Gt in values": (resource("a.io", "Unknown", "spec", comparing("x")), {"1.34": [GATED], "1.35": [GATED, GATED]}),
    "Gt that was stored": (stored(deployment(**comparing())), {"1.34": [TOLERATION], "1.35": []}),
    "Gt below zero": (pod(**comparing("-5")), {"1.35": [GATED]}),
    "Gt with a leading zero": (pod(**comparing("0900")), {"1.35": [TOLERATION, GATED]}),
    "Gt past 64 bits": (pod(**comparing("9" * 19)), {"1.35": [TOLERATION, GATED]}),
    "Gt with no key": (pod(**comparing(key="")), {"1.35": [TOLERATION, GATED]}),
    "a bad value": (deployment(**BESIDE_A_SOUND_TERM), {None: [SELECTOR], "1.32": [DEAD], "1.33": [SELECTOR]}),
    "a bad value in the only term": (pod(**ALONE), {"1.30": [UNSATISFIABLE], "1.33": [SELECTOR]}),
    "a bad value that is excluded": (
        pod(affinity=required(term(expr("pool", "NotIn", "a b")))),
        {"1.32": [UNSATISFIABLE]},
    ),
    "a bad value in a volume": (volume(terms=[BAD_VALUE, IN_A]), {"1.32": [DEAD], "1.33": [SELECTOR]}),
    "a bad value in a nodeSelector": (pod(nodeSelector={"pool": "a b"}), {"1.30": [SELECTOR]}),
    "affinity's label keys": (deployment(**apart(matchLabelKeys=["track"])), {"1.30": [DROPPED], "1.31": []}),
    "affinity's label keys clash": (deployment(**apart(matchLabelKeys=["app"])), {"1.30": [DROPPED], "1.31": [CLASH]}),
    "affinity's bad label key": (
        pod(**apart(mismatchLabelKeys=["a b"])),
        {"1.30": [DROPPED], "1.31": ["error pod-affinity-invalid"]},
    ),
    "spread's label keys clash": (deployment(**SPREAD_CLASH), {None: [CLASH], "1.33": [SPREAD], "1.34": [CLASH]}),
    "a pod that a newer server merged": (stored(pod(**MERGED_SPREAD)), {"1.33": [], "1.34": []}),
    "a StatefulSet's template": (stateful_set(**EXISTS_WITH_VALUE), {"1.30": [TOLERATION], "1.34": [TOLERATION]}),
    "a volume that was widened": (volume(terms=[term(expr(ZONE, "In", "a", "b"))]), {"1.34": [], "1.35": []}),
    "a volume that has left its label's zone": (MOVED, {"1.34": [CONFLICT], "1.35": [CONFLICT]}),
}


@pytest.mark.parametrize(("obj", "expected"), CHECKED.values(), ids=CHECKED)
def test_findings_by_version(obj, expected):
    def under(version):
        return sorted(f"{f.severity} {f.rule}" for f in findings(obj, policy={"kubernetesVersion": version}))

    assert {version: under(version) for version in expected} == expected


def test_where_a_volume_can_move_the_remedy_is_its_label():
    (found,) = findings(MOVED, policy={"kubernetesVersion": "1.35"})
    assert found.remedy.startswith("If the disk has moved, change its zone and region labels")


ALLOWED, WARNED, DENIED = (True, False), (True, True), (False, False)

# An object, the old one, and the answer under each version. An API server sends every object with a uid.
REVIEWED = {
    "Gt": (stored(deployment(**comparing())), None, {None: ALLOWED, "1.34": ALLOWED, "1.37": ALLOWED}),
    "Gt by hand": (pod(**comparing()), None, {None: ALLOWED, "1.34": ALLOWED}),
    "Gt in a StatefulSet": (stored(stateful_set(**comparing())), None, {"1.33": WARNED, "1.35": ALLOWED}),
    "Gt in a custom resource": (stored(rollout(**comparing())), None, {None: DENIED, "1.35": WARNED}),
    "syntax to come": (stored(pod(**UNHEARD_OF)), None, {None: WARNED, "1.30": WARNED, "1.39": WARNED}),
    "syntax to come, by an update": (stored(pod(**UNHEARD_OF)), stored(pod()), {None: WARNED}),
    "syntax that no API server has seen": (pod(**UNHEARD_OF), None, {None: DENIED}),
    "a wrong type": (stored(pod(nodeSelector={"gpu": True})), None, {None: DENIED}),
    "a StatefulSet's template": (
        stored(stateful_set(**EXISTS_WITH_VALUE)),
        None,
        {None: WARNED, "1.33": DENIED, "1.34": WARNED},
    ),
    "a bad value": (stored(deployment(**BESIDE_A_SOUND_TERM)), None, {None: WARNED, "1.32": WARNED}),
    "a bad value in the only term": (stored(deployment(**ALONE)), None, {None: DENIED, "1.32": DENIED}),
    "a volume is moved": (MOVED, volume(labels={ZONE: "a"}, terms=[IN_A]), {None: WARNED, "1.35": WARNED}),
    "a volume gets its first affinity": (MOVED, volume(labels={ZONE: "a"}), {"1.35": DENIED}),
    "a volume gets a wrong label": (MOVED, volume(terms=[IN_B]), {"1.35": DENIED}),
}


@pytest.mark.parametrize(("obj", "old", "expected"), REVIEWED.values(), ids=REVIEWED)
def test_answers_by_version(tmp_path, obj, old, expected):
    def under(version):
        (tmp_path / "policy.yaml").write_text(json.dumps({"kubernetesVersion": version}))
        service = Service(Settings(policy=str(tmp_path / "policy.yaml")))
        response = json.loads(service.answer("validate", json.dumps(review(obj, old=old)).encode(), "")[1])["response"]
        return response["allowed"], "warnings" in response

    assert {version: under(version) for version in expected} == expected


def kubelets(*versions):
    nodes = [node(f"n{i}", "a") for i in range(len(versions))]
    for entry, version in zip(nodes, versions, strict=True):
        entry["status"]["nodeInfo"] = {"kubeletVersion": version}
    return nodes


TOO_NEW = "berth: Kubernetes 1.40.1 is treated as 1.37, the newest version that berth knows.\n"
TOO_OLD = "berth: Kubernetes 1.28 is treated as 1.30, the oldest version that berth knows.\n"

# The flag, the policy's key and the kubelets; then the finding, and what is said on standard error.
SOURCES = {
    "none": (None, None, [""], SELECTOR, ""),
    "the kubelets": (None, None, ["v1.31.4-eks-113cf36", "v1.32.0"], DEAD, ""),
    "the newest kubelet": (None, None, ["v1.33.0", "v1.32.9"], SELECTOR, ""),
    "the policy before the cluster": (None, "1.33", ["v1.32.0"], SELECTOR, ""),
    "the flag before the policy": ("1.32", "1.33", ["v1.33.0"], DEAD, ""),
    "too new": (None, None, ["v1.40.1"], SELECTOR, TOO_NEW),
    "too old": ("1.28", None, ["v1.34.0"], DEAD, TOO_OLD),
}


@pytest.mark.parametrize("command", [("check", "web.json"), ("audit",)], ids=lambda command: command[0])
@pytest.mark.parametrize(("flag", "key", "versions", "finding", "said"), SOURCES.values(), ids=SOURCES)
def test_where_the_version_comes_from(folder, command, flag, key, versions, finding, said):
    web = deployment(**BESIDE_A_SOUND_TERM)
    cluster = {"apiVersion": "v1", "kind": "List", "items": [*kubelets(*versions), web]}
    folder.write_all({"web.json": web, "cluster.json": cluster, "policy.json": {"kubernetesVersion": key}})
    flags = ["--cluster=cluster.json", "--policy=policy.json", "-ojson", *([f"--kube-version={flag}"] if flag else [])]
    _, out, err = folder.run(*command, *flags)
    assert ([f"{finding['severity']} {finding['rule']}" for finding in json.loads(out)["findings"]], err) == (
        [finding],
        said,
    )


@pytest.mark.parametrize(
    ("written", "version"),
    [
        ("1.30", Version(30)),
        ("v1.33.4+k3s1", Version(33, 4)),
        ("v1.31.5-gke.1068000", Version(31, 5)),
        *((written, None) for written in ("", "34", "2.1", "1.x", "1.34.3.2")),
    ],
)
def test_versions_as_they_are_written(written, version):
    assert parse_version(written) == version
