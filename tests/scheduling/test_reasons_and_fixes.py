import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.explaining import (
    apart,
    beside,
    cluster_of,
    daemon_set,
    mounting,
    nodes_in,
    one,
    port,
    rolling,
    running,
    spread,
    stateful_set,
    wants,
    with_spec,
)
from tests.support.generated import Generator, bound, fixtures, named, storage_class
from tests.support.objects import deployment, expr, node, pod, required, term, volume
from webhook.errors import BerthError
from webhook.forecast import cluster_problems, explain
from webhook.model.labels import BETA_ZONE, ZONE
from webhook.model.paths import dotted
from webhook.policy import Policy, parse_policy
from webhook.scheduling.framework.edits import changed

THREE = nodes_in("aab", labels={"disk": "ssd"})
SPEC = "spec.template.spec"
IN_B = bound("data", volume(terms=[term(expr(ZONE, "In", "b"))]))

# name: workload, cluster, the first reason's field, its words, nodes removed, the first fix
CASES = {
    "beta key": (
        deployment(nodeSelector={BETA_ZONE: "a"}),
        THREE,
        f"{SPEC}.nodeSelector.{BETA_ZONE}",
        f"no node has this beta key; 2 have the GA key {ZONE} with that value",
        3,
        f"select {ZONE}=a instead",
    ),
    "misspelt value": (
        deployment(affinity=required(term(expr("disk", "In", "SSD")))),
        THREE,
        "matchExpressions[0]",
        '"ssd" (3)',
        3,
        "select disk=ssd instead",
    ),
    "misspelt key": (
        deployment(nodeSelector={"disks": "ssd"}),
        THREE,
        "nodeSelector.disks",
        "3 have the key disk",
        3,
        "select disk=ssd",
    ),
    "taint": (
        deployment(nodeSelector={"pool": "db"}),
        [node("n1", labels={"pool": "db"}, taints=[{"key": "db", "value": "yes", "effect": "NoSchedule"}])],
        f"{SPEC}.tolerations",
        "db=yes:NoSchedule of n1",
        1,
        'add the toleration {"key": "db", "value": "yes", "effect": "NoSchedule"}',
    ),
    "cordon": (deployment(), [node("n1", unschedulable=True)], f"{SPEC}.tolerations", "cordoned: n1", 1, "uncordon n1"),
    "a pod in the way": (
        pod(**wants(cpu="3")),
        [THREE[0], pod("hog", nodeName="n1", **wants(cpu="6500m"))],
        "spec.containers[0].resources.requests.cpu",
        "has 1500m of 8 free, the rest taken by pod default/hog (6500m)",
        1,
        "lower cpu from 3 to 1500m",
    ),
    "a port in the way": (
        pod(**port(80)),
        [THREE[0], pod("proxy", nodeName="n1", **port(80))],
        "ports[0].hostPort",
        "pod default/proxy on n1",
        1,
        "add a node like n1 in zone a",
    ),
    "a pod that repels": (
        pod(),
        [THREE[0], pod("db", nodeName="n1", **apart())],
        "metadata.labels",
        "pod default/db on n1",
        1,
        "add a node like n1 in zone a",
    ),
    "a partner in another namespace": (
        pod(**beside("db")),
        [*THREE, pod("db", namespace="data", nodeName="n1")],
        "Execution[0]",
        "such pods run in namespace data",
        3,
        "make the podAffinity term preferred",
    ),
    "a disk in another zone": (
        pod(nodeSelector={ZONE: "a"}, **mounting("data")),
        [*THREE, *IN_B],
        "spec.volumes[0]",
        f'volume "disk" of claim "data" needs a node with {ZONE}=b, and the pod may go only to {ZONE} a',
        2,
        "remove the requirement",
    ),
    "a disk with the beta key": (
        pod(**mounting("data")),
        [*THREE, *bound("data", volume(terms=[term(expr(BETA_ZONE, "In", "b"))]))],
        "spec.volumes[0]",
        "1 has the GA key",
        3,
        f'in the nodeAffinity of volume "disk", rename {BETA_ZONE} to {ZONE}',
    ),
    "minDomains": (
        deployment(replicas=3, **spread(ZONE, minDomains=3)),
        THREE,
        "topologySpreadConstraints[0]",
        "2 domains and minDomains 3",
        3,
        "set minDomains: 2",
    ),
    "fewer replicas must still roll": (
        deployment(replicas=4, **apart()),
        THREE,
        "Execution[0]",
        "its own replicas on n1, n2, n3",
        3,
        "set replicas: 3, and set strategy.rollingUpdate.maxUnavailable: 1",
    ),
}


@pytest.mark.parametrize(("workload", "objects", "field", "words", "removes", "fix"), CASES.values(), ids=CASES)
def test_reason_and_fix(workload, objects, field, words, removes, fix):
    found = one(workload, objects)
    assert dotted(found.reasons[0].path).endswith(field)
    assert words in found.reasons[0].message
    assert found.reasons[0].removes.bit_count() == removes
    assert found.fixes[0].says.startswith(fix)


def test_a_fix_that_does_not_work_is_not_offered():
    found = one(pod(nodeSelector={BETA_ZONE: "a"}, **mounting("missing")), THREE)
    assert (found.verdict, found.fixes) == ("never", [])


def test_a_class_that_binds_at_once_is_noted_for_a_pod_that_is_tied_to_a_zone():
    objects = [*THREE, storage_class("now", mode="Immediate")]
    assert "WaitForFirstConsumer" in one(stateful_set(storage_class="now", nodeSelector={ZONE: "a"}), objects).notes[0]
    assert not one(stateful_set(storage_class="now"), objects).notes


def generated(seed):
    generator = Generator(seed)
    cluster = cluster_of([*fixtures(), *generator.cluster()])
    for i in range(40):
        made = generator.pod(f"new-{i}")
        space, labels = made["metadata"]["namespace"], made["metadata"]["labels"]
        obj = generator.choice((deployment, stateful_set, daemon_set))("new", namespace=space)
        template = {"metadata": {"labels": labels}, "spec": made["spec"]}
        yield with_spec(obj, template=template, replicas=generator.randint(1, 6)), cluster


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_every_fix_to_a_manifest_works_when_applied(seed):
    tried = 0
    for obj, cluster in generated(seed):
        before = copy.deepcopy(obj)
        (found,) = explain([obj], cluster, Policy())
        assert obj == before
        for fix in found.fixes:
            if all(edit.changes for edit in fix.edits):
                (after,) = explain([fix.after], cluster, Policy())
                assert (after.verdict, after.rollout != "deadlock") == ("fits", True), fix.says
                tried += 1
    assert tried > 3


HASHED = apart(matchLabelKeys=["pod-template-hash"])
ONE_EACH = deployment(replicas=3, **apart())
SOLE = bound("data", volume(), accessModes=["ReadWriteOncePod"])
ROLLOUTS = {
    "25% of 3 rounds down to none": (ONE_EACH, THREE, "deadlock"),
    "25% of 4 is one": (deployment(replicas=4, **apart()), nodes_in("aabb"), "finishes"),
    "33% of 3 is still none": (rolling(ONE_EACH, "100%", "33%"), THREE, "deadlock"),
    "34% of 3 is one": (rolling(ONE_EACH, 1, "34%"), THREE, "finishes"),
    "both round to none, so one may go": (rolling(ONE_EACH, 0, "10%"), THREE, "finishes"),
    "a surge rounds up": (rolling(ONE_EACH, "1%", "10%"), THREE, "deadlock"),
    "Recreate": (with_spec(ONE_EACH, strategy={"type": "Recreate"}), THREE, ""),
    "a spare node": (ONE_EACH, nodes_in("aabb"), "finishes"),
    "a node pool": (ONE_EACH, [*THREE, named("karpenter.sh/v1", "NodePool", "burst")], "finishes"),
    "matchLabelKeys": (deployment(replicas=3, **HASHED), THREE, "finishes"),
    "matchLabelKeys, added too late": (
        deployment(replicas=3, **HASHED),
        [*THREE, *running(ONE_EACH, "n1", "n2", "n3")],
        "deadlock",
    ),
    "the old pods' term alone": (deployment(replicas=3), [*THREE, *running(ONE_EACH, "n1", "n2", "n3")], "deadlock"),
    "scaled up to the last node": (ONE_EACH, [*THREE, *running(ONE_EACH, "n1", "n2")], "deadlock"),
    "no room for a surge": (deployment(replicas=3, **wants(cpu="5")), THREE, "deadlock"),
    "ReadWriteOncePod": (deployment(**mounting("data")), [*THREE, *SOLE], "deadlock"),
    "ReadWriteOncePod, running": (
        deployment(**mounting("data")),
        [*THREE, *SOLE, *running(deployment(**mounting("data")), "n1")],
        "deadlock",
    ),
    "a StatefulSet deletes first": (stateful_set(replicas=3, **apart()), THREE, ""),
    "so does a DaemonSet": (daemon_set(**port(80)), THREE, ""),
    "unless it surges": (rolling(daemon_set(**port(80)), 1, 0), THREE, "deadlock"),
}


@pytest.mark.parametrize(("workload", "objects", "rollout"), ROLLOUTS.values(), ids=ROLLOUTS)
def test_rollout(workload, objects, rollout):
    found = one(workload, objects)
    assert (found.verdict, found.rollout) == ("fits", rollout)
    rules = [rule for _, rule, _ in cluster_problems([workload], cluster_of(objects), Policy())]
    assert rules == ["rollout-deadlock"] * (rollout == "deadlock")


def test_an_update_that_ends_is_told_from_the_next_that_does_not():
    found = one(deployment(**wants(cpu="5")), [*nodes_in("a"), *running(deployment(**wants(cpu="3")), "n1")])
    assert found.rollout == "deadlock"
    assert found.reasons[0].message.startswith("this update ends, but the next rolling update of 1 pod hangs")


def test_an_update_may_hang_where_it_depends_on_which_old_pod_goes_first():
    old = running(deployment(replicas=2, **apart(key=ZONE)), "n1", "n2")
    found = one(rolling(deployment(replicas=2, nodeSelector={ZONE: "b"}), 0, 1), [*nodes_in("ab"), *old])
    assert (found.verdict, found.rollout) == ("fits", "may-hang")


def test_match_label_keys_is_offered_only_while_no_old_pod_lacks_it():
    def offered(objects):
        return any("matchLabelKeys" in fix.says for fix in one(ONE_EACH, objects).fixes)

    assert offered(THREE)
    assert not offered([*THREE, *running(ONE_EACH, "n1", "n2", "n3")])


def test_a_findings_remedy_is_a_tried_fix():
    big, wrong = deployment("big", replicas=3, **wants(cpu="5")), deployment(nodeSelector={"disk": "SSD"})
    inputs = [storage_class("unused"), rolling(big, 0, 1), deployment("blocked", **wants(cpu="5")), wrong]
    found = sorted(
        (i, rule, problem.remedy) for i, rule, problem in cluster_problems(inputs, cluster_of(THREE), Policy())
    )
    assert [rule for _, rule, _ in found] == ["no-room", "unschedulable"]
    assert found[1] == (3, "unschedulable", "Select disk=ssd instead of disk=SSD.")
    off = parse_policy({"rules": {"unschedulable": "off", "no-room": "off"}})
    assert not list(cluster_problems(inputs, cluster_of(THREE), off))


def test_a_stored_pod_that_runs_is_not_judged_again():
    stored = pod(nodeName="n1", nodeSelector={"label": "removed-since"})
    stored["metadata"]["uid"] = "1"
    cluster = cluster_of([*THREE, stored])
    assert not list(cluster_problems(list(cluster.objects("Pod").values()), cluster, Policy()))
    assert one(stored, [*THREE, stored]).verdict == "fits"


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[step], (*path, step))


ODD = st.sampled_from([None, True, -1, 1.5, 10**30, "", "x\n", [], [None], [[1]], {}, {"a": {}}, [{"a": []}]])
SAMPLES = [obj for obj, _ in generated(7)]


@pytest.mark.slow
@settings(max_examples=500)
@given(st.data())
def test_no_value_in_a_manifest_causes_a_crash(data):
    obj = data.draw(st.sampled_from(SAMPLES))
    obj = changed(obj, data.draw(st.sampled_from(list(places(obj))[3:])), data.draw(ODD))
    (found,) = explain([obj], cluster_of([*fixtures(), *THREE]), Policy())
    assert all(reason.message.isprintable() for reason in found.reasons)


@pytest.mark.slow
@settings(max_examples=80)
@given(st.data())
def test_no_value_in_a_snapshot_causes_a_crash(data):
    generator = Generator(data.draw(st.integers(0, 3)))
    objects = [*fixtures(), *generator.cluster()]
    for position in generator.sample(range(len(objects)), data.draw(st.sampled_from((1, 3, 10)))):
        spots = [path for path in places(objects[position]) if len(path) > 1 and path != ("metadata", "name")]
        objects[position] = changed(objects[position], data.draw(st.sampled_from(spots or [("spec",)])), data.draw(ODD))
    try:
        explain([generator.pod(f"new-{i}") for i in range(12)], cluster_of(objects), Policy())
    except BerthError as error:
        assert str(error).startswith("cannot use ")
