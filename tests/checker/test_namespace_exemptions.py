"""Exemptions with a `namespaceSelector`, in `check` and `audit`."""

import pytest

from tests.support.checking import findings
from tests.support.objects import deployment, expr, namespace, node, repels, term, volume
from webhook.model.labels import NAMESPACE_NAME, ZONE

FENCE = deployment(namespace="shop", affinity=repels("web", ZONE, namespaceSelector={}))
BATCH = {"matchLabels": {"tier": "batch"}}
LABELLED, PLAIN = namespace("shop", {"tier": "batch"}), namespace("shop")
UNGUARDED = term(expr("guarded", "DoesNotExist"))


def policy(selector=BATCH, **more):
    return {"exemptions": [{"namespaceSelector": selector, "reason": "x", **more}], "helpUrl": "https://example.com"}


CASES = {
    "the Namespace comes first": ([LABELLED, FENCE], policy(), []),
    "the Namespace comes last": ([FENCE, LABELLED], policy(), []),
    "it has no such label": ([PLAIN, FENCE], policy(), ["error"]),
    "another Namespace has it": ([namespace("bank", {"tier": "batch"}), FENCE], policy(), ["error"]),
    "only one of two versions has it": ([LABELLED, PLAIN, FENCE], policy(), ["error"]),
    "a label is absent": ([PLAIN, FENCE], policy(UNGUARDED), []),
    "an unknown Namespace lacks no label": ([FENCE], policy(UNGUARDED), ["error"]),
    "its name is always known": ([FENCE], policy({"matchLabels": {NAMESPACE_NAME: "shop"}}), []),
    "the names must match too": ([LABELLED, FENCE], policy(namespaces=["bank"]), ["error"]),
    "a file has no user": ([LABELLED, FENCE], policy(users=["*"]), ["error"]),
    "a mode": ([LABELLED, FENCE], policy(mode="warning"), ["warning"]),
    "a volume has no namespace": ([volume(terms=[{}])], policy(term(expr(NAMESPACE_NAME, "Exists"))), ["warning"]),
}


@pytest.mark.parametrize(("objects", "written", "severities"), CASES.values(), ids=CASES)
def test_what_a_selector_exempts(objects, written, severities):
    found = findings(*objects, policy=written)
    assert [finding.severity for finding in found] == severities
    assert all(("Help:" in finding.remedy) == (finding.severity == "error") for finding in found)


def test_a_finding_says_that_its_namespace_is_not_known():
    (unknown,), (known,) = findings(FENCE, policy=policy()), findings(FENCE, PLAIN, policy=policy())
    assert ("namespaceSelector may cover" in unknown.remedy, "may cover" in known.remedy) == (True, False)


def test_each_overlay_is_judged_by_its_own_version_of_the_namespace(folder):
    folder.write_all(
        {
            "policy.yaml": policy(),
            "app/base/kustomization.yaml": "resources: [web.yaml, namespace.yaml]",
            "app/base/web.yaml": FENCE,
            "app/base/namespace.yaml": PLAIN,
            "app/dev/kustomization.yaml": "{resources: [../base], labels: [{pairs: {tier: batch}}]}",
            "app/prod/kustomization.yaml": "resources: [../base]",
        }
    )
    _, report = folder.report("check", "app", "--policy", "policy.yaml")
    (finding,) = report["findings"]
    assert ("prod" in finding["via"], "dev" in finding["via"]) == (True, False)


def test_a_namespace_that_another_process_read_counts(folder):
    folder.write_all({f"app/{number:03}.yaml": deployment(f"web-{number}") for number in range(300)})
    folder.write_all({"policy.yaml": policy(), "app/000.yaml": FENCE, "app/299.yaml": LABELLED})
    status, report = folder.report("check", "app", "--policy", "policy.yaml", "--jobs", "2")
    assert (status, report["suppressed"]["exempt"]) == (0, 1)


@pytest.mark.parametrize(("written", "status"), [(None, 0), (PLAIN, 0), (namespace("shop", {"tier": "web"}), 1)])
def test_the_clusters_labels_count_unless_the_input_changes_them(folder, written, status):
    cluster = {"apiVersion": "v1", "kind": "List", "items": [node("n1", "a"), LABELLED]}
    folder.write_all({"policy.yaml": policy(), "cluster.json": cluster, "app/web.yaml": FENCE})
    if written:
        folder.write("app/namespace.yaml", written)
    assert folder.run("check", "app", "--policy", "policy.yaml", "--cluster", "cluster.json")[0] == status


@pytest.mark.parametrize(("stored", "status"), [(LABELLED, 0), (PLAIN, 1)])
def test_an_audit_of_one_namespace_goes_by_its_labels(folder, stored, status):
    cluster = {"apiVersion": "v1", "kind": "List", "items": [node("n1", "a"), stored, FENCE]}
    folder.write_all({"policy.yaml": policy(), "cluster.json": cluster})
    assert folder.run("audit", "-n", "shop", "--policy", "policy.yaml", "--cluster", "cluster.json")[0] == status
