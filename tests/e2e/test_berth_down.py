"""The shipped install with no replica running."""

import pytest

from tests.support.installed import Install
from tests.support.objects import claim, expr, pod, term, volume
from tests.support.process import berth, until
from tests.support.storage import AZURE_DISK, EKS_AUTO, VSPHERE, csi, ebs_volume, provisioned
from tests.support.traffic import CHECKED, HARMFUL, limit_of_a_new_node
from webhook.model.labels import BETA_ZONE, HOSTNAME, REGION, ZONE
from webhook.volumes.affinity import on_create
from webhook.volumes.topology import terms_of

EBS_ZONE = "topology.ebs.csi.aws.com/zone"


def test_with_berth_down_the_cluster_goes_on(plane, tmp_path):
    (tmp_path / "policy.yaml").write_text("zoneSpread: {storageClasses: [pool]}")
    plane.start_scheduler()
    plane.start_controllers("persistentvolume-binder-controller", flags=["--pvclaimbinder-sync-period=1s"])
    plane.create(volume("existing", labels={ZONE: "a"}))
    with Install(plane, tmp_path, "--attach-limits", "--backstop", "--policy", tmp_path / "policy.yaml"):
        new_volume = volume("new", labels={ZONE: "a"})
        until(lambda: "failed calling webhook" in plane.post(new_volume, dry_run=True).text, "the registration")
        until(lambda: "ValidatingAdmissionPolicy" in plane.post(HARMFUL, dry_run=True).text, "the backstop")
        assert limit_of_a_new_node(plane, "n1")() == 25
        plane.create(claim(volumeName="existing"))
        user = plane.create(
            pod(
                affinity=CHECKED["spec"]["affinity"],
                volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}],
            )
        )
        until(lambda: plane.get(user)["spec"].get("nodeName"), "the pod to be scheduled")

        off = "validatingwebhookconfiguration,mutatingwebhookconfiguration,validatingadmissionpolicybinding"
        plane.kubectl("delete", off, "berth", "--ignore-not-found")  # the command in the docs
        harmful = pod("harmful", affinity=HARMFUL["spec"]["affinity"])
        until(lambda: all(plane.post(obj, dry_run=True).ok for obj in (new_volume, harmful)), "berth to be off")


HERE, HOST = {ZONE: "us-east-1a", REGION: "us-east-1"}, expr(HOSTNAME, "In", "n1")
PINNED = [term(expr(ZONE, "In", "us-east-1a"))]
IN_TREE = {"labels": HERE, "source": {"awsElasticBlockStore": {"volumeID": "vol-1"}}}
CREATED = {
    "a provisioner's": provisioned(ebs_volume(terms=PINNED)),
    "a provisioner's, with no topology": provisioned(volume(source=csi("1", VSPHERE))),
    "a provisioner's, with labels": provisioned(ebs_volume(terms=PINNED, labels=HERE)),
    "restored, with no uid": provisioned(volume(**IN_TREE, terms=PINNED, claimRef={"name": "data"}), identity=False),
    "local, with a zone label": volume(labels=HERE, terms=[term(HOST)], source={"local": {"path": "/mnt"}}),
    "on one host": volume(labels=HERE, terms=[term(HOST)]),
    "confined by its driver's key": ebs_volume(labels=HERE, terms=[term(expr(EBS_ZONE, "In", "us-east-1a")), {}]),
    "confined to one of its two zones": volume(labels={BETA_ZONE: "us-east-1a__us-east-1b"}, terms=PINNED),
    "confined to its region": volume(labels={REGION: "r"}, terms=[term(expr(REGION, "In", "r"))]),
    "confined, with no labels": ebs_volume(terms=PINNED),
    "in a fault domain": volume(labels={ZONE: "0"}, source=csi("/d", AZURE_DISK)),
    "an empty label": volume(labels={ZONE: ""}),
    "on every node": volume(source=csi("local-ebs://dev/xvdbz")),
    "a file share": volume(source=csi("file:1", VSPHERE)),
}
REFUSED = {
    "labels alone": volume(**IN_TREE),
    "a region alone": volume(labels={REGION: "r"}),
    "one open term": ebs_volume(labels=HERE, terms=[*PINNED, term(expr("pool", "In", "a"))]),
    "too many zones": ebs_volume(labels=HERE, terms=[term(expr(ZONE, "In", "us-east-1a", "us-east-1b"))]),
    "only its region": ebs_volume(labels=HERE, terms=[term(expr(REGION, "In", "us-east-1"))]),
    "two hosts": ebs_volume(labels=HERE, terms=[term(expr(HOSTNAME, "In", "n1", "n2"))]),
    "names, which pin nothing": ebs_volume(labels=HERE, terms=[{"matchFields": [expr("metadata.name", "In", "n1")]}]),
}
WITH_NO_LABELS = {"EBS": ebs_volume(), "EKS Auto Mode": volume(source=csi("vol-1", EKS_AUTO))}


@pytest.mark.parametrize("provider", ["gce", "aws"])
def test_only_a_volume_that_berth_would_have_had_to_confine_waits_for_it(plane, provider):
    plane.kubectl("apply", "-f", "-", stdin=berth("manifests", "--cloud-provider", provider).stdout)
    own_disk = volume(source={"gcePersistentDisk": {"pdName": "d"}}) if provider == "gce" else ebs_volume()
    until(lambda: not plane.post(own_disk, dry_run=True).ok, "the registration")
    answers = {name: plane.post(made, dry_run=True) for name, made in (CREATED | REFUSED | WITH_NO_LABELS).items()}
    assert all(answer.ok or "failed calling webhook" in answer.text for answer in answers.values())
    refused = [name for name, answer in answers.items() if not answer.ok]
    assert refused == [*REFUSED, *(WITH_NO_LABELS if provider == "aws" else ())]
    nodes = [{**HERE, "pool": "a"}, {REGION: "r"}]
    assert all(terms_of(on_create(made, nodes=nodes).volume) != terms_of(made) for made in REFUSED.values())
