"""The install's CEL, evaluated by the real API server, against berth's own rules."""

import copy
import random
from collections import Counter

import pytest
import yaml

from tests.support.explaining import priority_class, quota
from tests.support.objects import deployment, expr, namespace, pod, pod_spec, repels, term, volume
from tests.support.placement_fuzz import KINDS, Fuzzer, workload
from tests.support.process import free_port, until
from webhook import engine
from webhook.install import backstop, registration
from webhook.install.all_namespaces import RULE
from webhook.install.options import Options
from webhook.model.disks import DRIVERS
from webhook.model.kinds import BUILTIN, group_kind
from webhook.model.labels import (
    BETA_REGION,
    BETA_TO_GA,
    BETA_ZONE,
    CORDON_TAINT,
    HOSTNAME,
    LEGACY_AFFINITY,
    NAMESPACE_NAME,
    REGION,
    ZONE,
)
from webhook.model.sites import PREFERRED, REQUIRED, find_sites
from webhook.policy import Policy, parse_policy
from webhook.policy.exemptions import Actor
from webhook.volumes.affinity import on_create

WORKLOADS = [kind for kind in KINDS if kind != "PersistentVolume"]
HARMFUL = pod(affinity=repels("web", ZONE, namespaceSelector={}))


def findings(obj, policy, **context):
    return engine.evaluate(obj, BUILTIN[group_kind(obj)], policy, engine.Context(**context))


@pytest.fixture
def install(plane):
    applied = []

    def apply(objects):
        applied.extend(objects)
        plane.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects))
        until(lambda: not plane.post(HARMFUL, dry_run=True).ok, "the API server to pick it up")

    yield apply
    for obj in applied:
        plane.delete(obj)
    until(lambda: plane.post(HARMFUL, dry_run=True).ok, "the API server to let go")


def condition_samples():
    fuzzer = Fuzzer(4)
    yield from (fuzzer.object() for _ in range(1000))
    for kind in WORKLOADS:
        yield from (workload(kind, pod_spec(nodeSelector={key: "x"}), {"app": "web"}) for key in BETA_TO_GA)
        for selector in ({"kubernetes.io/arch": "x86_64"}, {"topology.kubernetes.io/zones": "a"}):
            yield workload(kind, pod_spec(nodeSelector=selector), {"app": "web"})
        for toleration in ({"operator": "Exists"}, {"key": CORDON_TAINT, "effect": "NoSchedule"}):
            yield workload(kind, pod_spec(tolerations=[toleration]), {"app": "web"})
        obj = workload(kind, pod_spec(), {"app": "web"})
        next(find_sites(obj, BUILTIN[group_kind(obj)])).metadata.value["annotations"] = {LEGACY_AFFINITY: "{}"}
        yield obj
    yield from (volume(labels={key: "a"}) for key in (ZONE, REGION, BETA_ZONE, BETA_REGION))
    yield volume(labels={ZONE: "a", BETA_ZONE: "b"})
    for driver in DRIVERS:
        yield volume(source={"csi": {"driver": driver.csi, "volumeHandle": "x"}})
    yield volume(source={"gcePersistentDisk": {"pdName": "x"}})


def test_match_conditions_skip_nothing_that_a_rule_would_flag(plane, install):
    # Nothing listens there and every hook fails closed, so a call shows as a failure that names the hook.
    options = Options(url=f"https://127.0.0.1:{free_port()}", failure_policy="Fail")
    validating, mutating = registration.configurations(options)
    install([validating])
    samples, seen = list(condition_samples()), Counter()
    for obj in samples:
        answer = plane.post(obj, dry_run=True)
        assert answer.status_code in (201, 400, 422) or "connection refused" in answer.text, answer.text
        assert not (answer.ok and findings(obj, Policy())), obj
        seen[answer.status_code] += 1
    assert min(seen[201], seen[500]) > 100
    tolerations = [{"operator": "Exists", "effect": "NoExecute"}, {"key": "gpu", "operator": "Exists"}]
    plain = deployment(nodeSelector={"kubernetes.io/os": "linux", ZONE: "a", "disk": "ssd"}, tolerations=tolerations)
    everywhere = pod_spec(tolerations=[{"operator": "Exists"}])
    agent, copy_of_agent = (workload(kind, everywhere, {"app": "web"}) for kind in ("DaemonSet", "Pod"))
    copy_of_agent["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "a", "uid": "1"}
    ]
    unlabelled = {
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {"name": "t"},
        "template": {"spec": pod_spec()},
    }
    assert all(plane.post(obj, dry_run=True).ok for obj in (pod(), plain, agent, copy_of_agent, unlabelled, volume()))

    # Before Kubernetes 1.34 nothing else checks its template.
    assert plane.post({**plain, "kind": "StatefulSet"}, dry_run=True).status_code == 500

    install([mutating])
    until(lambda: "volume-affinity" in plane.post(volume(labels={ZONE: "a"}), dry_run=True).text, "the mutating hook")
    for obj in samples[1000:]:
        if obj["kind"] == "PersistentVolume":
            assert on_create(obj) != (obj, [], [])
            assert "volume-affinity" in plane.post(obj, dry_run=True).text
    provisioned = volume(source={"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}})
    provisioned["spec"]["csi"]["volumeAttributes"] = {"storage.kubernetes.io/csiProvisionerIdentity": "1"}
    assert plane.post(provisioned, dry_run=True).ok


def anti_affinity(chance):
    def requirement():
        operator = chance.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        return expr(chance.choice([NAMESPACE_NAME, "team"]), operator, *(["a"] if "In" in operator else []))

    def one():
        selectors = [None, {}, {"matchLabels": {"a": "b"}}, term(requirement()), term(requirement(), requirement())]
        key = chance.choice([HOSTNAME, "example.com/host", ZONE, REGION])
        pods = chance.choice([None, {}, {}, {"matchLabels": {"a": "b"}}])
        return {"topologyKey": key, "labelSelector": pods, "namespaceSelector": chance.choice(selectors)}

    terms = [one() for _ in range(chance.randint(0, 4))]
    return {"podAntiAffinity": {REQUIRED: terms, PREFERRED: [{"weight": 1, "podAffinityTerm": one()}]}}


def unanswered(policy):
    """The registration of a berth that is down."""
    return registration.configurations(Options(policy, url=f"https://127.0.0.1:{free_port()}"))[:1]


# What enforces the rule with no berth, and what it says when it refuses.
ENFORCERS = {
    "backstop": (lambda policy: backstop.objects(Options(policy)), f"[{RULE}] required anti-affinity on"),
    "registration": (unanswered, f'failed calling webhook "{RULE}'),
}


@pytest.mark.parametrize(("enforcer", "children"), [("backstop", "deny"), ("registration", "warn")])
def test_the_api_server_alone_refuses_just_what_berth_would(plane, install, enforcer, children):
    objects, refusal = ENFORCERS[enforcer]
    exemptions = [
        {"namespaces": ["batch-?"], "reason": "x"},
        {"namespaces": ["shop"], "users": ["a+b@*"], "groups": ["ops"], "reason": "x"},
        {"namespaces": ["*"], "rules": ["toleration-invalid"], "reason": "x"},
        {"users": ["ci[bot", "[!a-z]*"], "mode": "warning", "reason": "x"},
        {"namespaceSelector": {"matchLabels": {"tier": "ml"}, **term(expr("shared", "DoesNotExist"))}, "reason": "x"},
        {
            "namespaceSelector": term(expr("team", "Exists"), expr("team", "NotIn", "b")),
            "users": ["alice"],
            "reason": "x",
        },
    ]
    keys = [HOSTNAME, "example.com/host"]
    policy = parse_policy({"nodeTopologyKeys": keys, "exemptions": exemptions, "controllerChildren": children})
    chance, seen = random.Random(5), Counter()
    namespaces = {name: {} for name in ("default", "shop", "batch-1", "batch-10")} | {
        "ml": {"tier": "ml"},
        "ml-shared": {"tier": "ml", "shared": "", "team": "a"},
        "team-a": {"team": "a"},
        "team-b": {"team": "b", "tier": "web"},
    }
    for name, labels in namespaces.items():
        plane.post(namespace(name, labels))
    plane.kubectl("create", "clusterrolebinding", children, "--clusterrole=cluster-admin", "--group=ops")
    olds = [plane.create(deployment(f"{children}-{i}", affinity=anti_affinity(chance))) for i in range(40)]
    install(objects(policy))
    actors = [Actor(user) for user in ("alice", "a+b@x", "aab@x", "ci[bot", "7", *engine.CONTROLLERS)] + [
        Actor("bob", ("ops",))
    ]
    for _ in range(1200):
        actor, old = chance.choice(actors), chance.choice([None, chance.choice(olds)])
        obj = copy.deepcopy(old) or workload(chance.choice(WORKLOADS), pod_spec(), {"app": "web"})
        next(find_sites(obj, BUILTIN[group_kind(obj)])).spec["affinity"] = anti_affinity(chance)
        where = obj["metadata"]["namespace"] = "default" if old else chance.choice(list(namespaces))
        headers = {"Impersonate-User": actor.username, "Impersonate-Group": (*actor.groups, "system:masters")[0]}
        url = plane.url_of(obj, named=bool(old))
        answer = plane.http.request("PUT" if old else "POST", url, json=obj, params={"dryRun": "All"}, headers=headers)
        ours = findings(obj, policy, namespace=where, actor=actor, old=old, namespace_labels=namespaces[where])
        assert answer.ok or refusal in answer.json()["message"], answer.text
        assert answer.ok == all(finding.severity != "error" for finding in ours), (obj, old, actor)
        seen.update(finding.waiver or finding.severity for finding in ours)
        seen["by label"] += ours != findings(obj, policy, namespace=where, actor=actor, old=old)
    assert min(seen["by label"], seen["error"], seen["exempt"], seen["existing"]) > 10
    assert (seen["controller"] > 10) == (children == "warn")


@pytest.mark.parametrize("enforcer", ENFORCERS)
def test_the_cost_limit_lets_no_new_term_in_and_stops_no_old_workload(plane, install, enforcer):
    def many(count, key):
        return {
            "podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": {}, "namespaceSelector": {}}] * count}
        }

    old = plane.create(deployment(f"many-{enforcer}", affinity=many(3000, ZONE)))
    install(ENFORCERS[enforcer][0](parse_policy({"helpUrl": "https://example.com/help"})))
    assert plane.patch(old, {"spec": {"replicas": 2}}, check=False).ok
    assert plane.post(pod(affinity=many(3000, HOSTNAME)), dry_run=True).ok
    one_more = {"spec": {"template": {"spec": {"affinity": many(3001, ZONE)}}}}
    assert not plane.patch(old, one_more, check=False).ok
    refusal = plane.post(pod(affinity=many(3000, ZONE)), dry_run=True).json()["message"]
    assert ENFORCERS[enforcer][1] in refusal
    assert refusal.endswith("https://example.com/help") == (enforcer == "backstop")


def test_the_conditions_of_forecasts_are_evaluated_on_each_version(each_plane):
    """These webhooks fail open, which would hide an error in a condition. So here they fail closed."""
    plane, validating = each_plane, registration.configurations(Options(url=f"https://127.0.0.1:{free_port()}"))[0]
    hooks = [
        {**hook, "failurePolicy": "Fail"} for hook in validating["webhooks"] if hook["name"].startswith("forecast")
    ]
    bare, team = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "bare"}}, quota({"pods": "1"})
    for obj in (bare, team, web := deployment(), low := priority_class("low", 1)):
        plane.create(obj)
    plane.create(registered := {**validating, "webhooks": hooks})

    def is_sent(*args):
        done = plane.kubectl(*args, "--dry-run=server", check=False)
        assert done.returncode == 0 or "connection refused" in done.stderr, done.stderr
        return done.returncode != 0

    until(lambda: is_sent("label", "node", "bare", "a=b"), "the API server to pick it up")
    sent = [
        ("label", "node", "bare", "a=b"),
        ("taint", "node", "bare", "a=b:NoSchedule"),
        ("patch", "node", "bare", "-p", '{"spec": {"unschedulable": true}}'),
        ("patch", "quota", "team", "-p", '{"spec": {"hard": {"pods": "2"}}}'),
        ("patch", "deployment", "web", "-p", '{"spec": {"replicas": 2}}'),
        ("delete", "priorityclass", "low"),
        ("run", "plain", "--image=app"),
    ]
    assert [args for args in sent if not is_sent(*args)] == []
    assert not any(is_sent("annotate", name, "a=b") for name in ("node/bare", "quota/team", "deployment/web"))
    plane.delete(registered)
    until(lambda: not is_sent(*sent[0]), "the API server to let go")
    for obj in (bare, team, web, low):
        plane.delete(obj)
