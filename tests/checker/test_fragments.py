import pytest

from tests.support.checking import findings, nested
from tests.support.objects import deployment, expr, repels, required, term, volume
from webhook.model.sites import REQUIRED

IMAGE = {"containers": [{"name": "app", "image": "app:2"}]}


def patch(kind="Deployment", version="apps/v1", **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, **nested("spec.template.spec", spec)}


@pytest.mark.parametrize(
    "obj",
    [
        patch(affinity=None, nodeSelector=None, tolerations=None),
        patch(nodeSelector={"$patch": "replace", "a": "b"}),
        patch(affinity={"$patch": "delete"}),
        patch(affinity={"nodeAffinity": {REQUIRED: {"$patch": "delete"}}}),
        patch(tolerations=[{"$patch": "replace"}, {"key": "gpu", "operator": "Exists"}]),
        patch(nodeSelector={"disk": None}, affinity=required(term(expr("disk", "In", "ssd")))),
        patch(topologySpreadConstraints=[{"topologyKey": "zone", "maxSkew": 2}], **IMAGE),
        patch("Job", "batch/v1", topologySpreadConstraints=[{"topologyKey": "zone", "minDomains": 3}], **IMAGE),
        patch(topologySpreadConstraints=[{"topologyKey": "zone", "matchLabelKeys": ["a"]}]),
        patch(topologySpreadConstraints=[{"topologyKey": "zone", "$patch": "delete"}]),
        patch(**{"$setElementOrder/topologySpreadConstraints": [{"topologyKey": "zone"}]}),
        patch(affinity=repels("web", "zone")),
        {"apiVersion": "v1", "kind": "PersistentVolume", "spec": {"local": {"path": "/mnt/b"}}},
    ],
)
def test_what_the_merge_completes_is_no_fault(obj):
    assert findings(obj) == []


@pytest.mark.parametrize(
    ("obj", "field"),
    [
        (patch(nodeSelector={"a": True}), "nodeSelector.a"),
        (patch(affinity=repels("web", "")), "topologyKey"),
        (patch(affinity=required(term(expr("a", "In")))), "values"),
        (patch(affinity=required()), "nodeSelectorTerms"),
        (patch(topologySpreadConstraints=[{"topologyKey": "zone", "maxSkew": 0}]), "maxSkew"),
        (
            deployment(topologySpreadConstraints=[{"topologyKey": "a", "maxSkew": 1, "labelSelector": {}}]),
            "Unsatisfiable",
        ),
        (volume(source={"local": {"path": "/mnt/a"}}), "nodeAffinity"),
    ],
)
def test_what_no_merge_would_mend_is_still_one(obj, field):
    assert [finding.field.endswith(field) for finding in findings(obj)] == [True]
