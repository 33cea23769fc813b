import pytest

from tests.support.objects import expr, term, volume
from tests.support.storage import csi
from webhook.model.labels import BETA_REGION, BETA_ZONE, REGION, ZONE
from webhook.volumes.asking import disk_to_look_up, zoneless_conflicts

IN_TREE = {"awsElasticBlockStore": {"volumeID": "vol-1"}}
AZURE = csi("disk", "disk.csi.azure.com")


@pytest.mark.parametrize(
    ("source", "labels", "provisioned", "asked"),
    [
        (csi("vol-1"), {}, False, True),
        (csi("vol-1"), {ZONE: "a", REGION: "r"}, False, True),
        (csi("vol-1"), {}, True, False),
        (IN_TREE, {ZONE: "a", REGION: "r"}, False, True),
        (IN_TREE, {ZONE: "a", REGION: "r"}, True, False),
        (IN_TREE, {BETA_ZONE: "a", BETA_REGION: "r"}, True, False),
        (IN_TREE, {ZONE: "a"}, True, True),
        ({"awsElasticBlockStore": {"volumeID": "placeholder-for-provisioning"}}, {}, False, False),
        ({"awsElasticBlockStore": {}}, {}, False, False),
        (AZURE, {}, False, False),
        ({"nfs": {"server": "s", "path": "/"}}, {}, False, False),
    ],
)
def test_which_volumes_are_looked_up(source, labels, provisioned, asked):
    made = volume(labels=labels, source=source)
    if provisioned:
        made["metadata"]["annotations"] = {"pv.kubernetes.io/provisioned-by": "someone"}
    assert (disk_to_look_up(made, "aws") is not None) == asked


@pytest.mark.parametrize(
    ("fields", "conflict"),
    [
        ({}, False),
        ({"labels": {ZONE: "westeurope-1"}}, True),
        ({"terms": [term(expr(ZONE, "In", "westeurope-1"))]}, True),
        ({"labels": {BETA_ZONE: "1"}}, False),
        ({"terms": [term(expr(ZONE, "In", "0", "1"))]}, False),
        ({"terms": [term(expr("topology.disk.csi.azure.com/zone", "In", ""))]}, False),
        ({"terms": [term(expr("topology.disk.csi.azure.com/zone", "In", "", "westeurope-1"))]}, False),
    ],
)
def test_a_disk_in_no_zone(fields, conflict):
    assert bool(zoneless_conflicts(volume(source=AZURE, **fields))) == conflict
