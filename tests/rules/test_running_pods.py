"""placement-no-longer-holds."""

import pytest

from tests.support.explaining import apart, beside, cluster_of, daemon_set, deployed, job, stateful_set, with_spec
from tests.support.objects import deployment, expr, namespace, node, pod, required, term
from webhook.checker.audit import audit, live_documents
from webhook.model.labels import HOSTNAME, ZONE
from webhook.policy import parse_policy

RULE = "placement-no-longer-holds"
IN_POOL = {"nodeSelector": {"pool": "app"}}
NODES = [
    node("n1", "a", labels={"pool": "general"}),
    node("n2", "a", labels={"pool": "app"}),
    node("n3", "b", labels={"pool": "app"}),
]


def findings(*objects, policy=None, hides=False, **known):
    parsed = parse_policy(policy)
    parsed = parsed._replace(scheduling=parsed.scheduling._replace(hides_other_namespaces=hides))
    objects = [*NODES, *objects]
    return audit(live_documents(objects), cluster_of(objects, **known), parsed, lambda _: None).findings


def web(*hosts, kind=deployment, **spec):
    return deployed(with_spec(kind(**spec), replicas=len(hosts)), *hosts)


def ending(objects):
    objects[-1]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    return objects


def of_operator(name):
    made = pod(name, nodeName="n1", **IN_POOL)
    made["metadata"]["ownerReferences"] = [{"apiVersion": "x.io/v1", "kind": "Db", "name": "db", "controller": True}]
    return made


def db(host, **more):
    return deployed(deployment("db", **more), host)


CASES = {
    "a selector": (web("n1", "n1", "n2", **IN_POOL), ["Deployment default/web"]),
    "a selector that holds": (web("n2", "n3", **IN_POOL), []),
    "node affinity": (web("n1", affinity=required(term(expr("pool", "NotIn", "general")))), ["Deployment default/web"]),
    "one of two terms holds": (
        web("n1", affinity=required(term(expr("x", "Exists")), term(expr("pool", "Exists")))),
        [],
    ),
    "members": (web("n1", "n1", kind=stateful_set, **IN_POOL), ["StatefulSet default/web"]),
    "a Job": (deployed(job(**IN_POOL), "n1"), ["Job default/web"]),
    "bare pods": ([pod(name, nodeName="n1", **IN_POOL) for name in "ab"], ["Pod default/a", "Pod default/b"]),
    "an operator's pods": ([of_operator("db-2"), of_operator("db-1")], ["Pod default/db-1"]),
    "a DaemonSet's controller sees to it": (deployed(daemon_set(**IN_POOL), "n1", "n2", "n3"), []),
    "a pod that is ending": (ending(web("n1", **IN_POOL)), []),
    "a pod that has ended": ([pod(nodeName="n1", **IN_POOL) | {"status": {"phase": "Succeeded"}}], []),
    "a node that is not known": (web("gone", **IN_POOL), []),
    "replicas in one zone": (web("n1", "n2", **apart(key=ZONE)), ["Deployment default/web"]),
    "replicas in two zones": (web("n1", "n3", **apart(key=ZONE)), []),
    "the other replica is ending": (ending(web("n1", "n2", **apart(key=ZONE))), []),
    "nodes without the key share nothing": (web("n1", "n2", **apart(key="rack")), []),
    "a pod that it avoids": ([*web("n1", **apart("db")), *db("n1")], ["Deployment default/web"]),
    "the same in another namespace": ([*web("n1", **apart("db")), *db("n1", namespace="other")], []),
    "a partner elsewhere": ([*web("n1", **beside("db")), *db("n2")], ["Deployment default/web"]),
    "a partner in its zone": ([*web("n1", **beside("db", ZONE)), *db("n2")], []),
    "the first of its group": (web("n1", **beside("web")), []),
    "a group that is together": (web("n1", "n2", **beside("web", ZONE)), []),
    "a group that is parted": (web("n1", "n3", **beside("web", ZONE)), ["Deployment default/web"]),
    "two constraints": (web("n1", "n1", **IN_POOL, **apart(key=HOSTNAME)), ["Deployment default/web"]),
}


@pytest.mark.parametrize(("objects", "subjects"), CASES.values(), ids=CASES)
def test_one_finding_for_each_workload(objects, subjects):
    assert sorted(found.subject for found in findings(*objects) if found.rule == RULE) == subjects


def test_it_names_the_field_the_pods_and_the_label():
    (found,) = findings(*web("n1", "n2", **IN_POOL))
    assert found.field == "spec.template.spec.nodeSelector.pool"
    assert found.message.endswith("1 running pod: web-abc12-0 on n1; n1 has pool=general")


GONE = {"nodeSelector": {"pool": "old"}}
EXEMPT = {"exemptions": [{"namespaceSelector": {"matchLabels": {"a": "b"}}, "rules": ["unschedulable"], "reason": "x"}]}
REPEATS = {
    "the same cause": (web("n1", **GONE), None, ["unschedulable"]),
    "the same partner": (web("n1", **beside("db")), None, ["unschedulable"]),
    "another cause": (web("n1", "n1", **GONE, **apart()), None, [RULE, "unschedulable"]),
    "the other rule is off": (web("n1", **GONE), {"rules": {"unschedulable": "off"}}, [RULE]),
    "it is exempt": ([*web("n1", **GONE), namespace("default", {"a": "b"})], EXEMPT, [RULE]),
}


@pytest.mark.parametrize(("objects", "policy", "rules"), REPEATS.values(), ids=REPEATS)
def test_it_does_not_repeat_unschedulable(objects, policy, rules):
    assert sorted(found.rule for found in findings(*objects, policy=policy)) == rules


def test_a_partner_that_may_not_be_listed_is_not_missing():
    objects = [*web("n1", **beside("db")), *db("n2")]
    cluster = cluster_of([*NODES, *objects])
    cluster.withheld.add("Pod")
    assert RULE not in [f.rule for f in audit(live_documents(objects), cluster, parse_policy(None), print).findings]


def test_another_namespaces_pod_can_be_left_unnamed():
    objects = [*web("n1", **apart("db", namespaceSelector={})), *db("n1", namespace="secret-team")]
    assert "secret-team" in repr(findings(*objects))
    (found,) = findings(*objects, hides=True)
    assert (found.rule, "secret" in repr(found)) == (RULE, False)
