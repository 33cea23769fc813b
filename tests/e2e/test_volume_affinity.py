"""No patch strands a volume: the real scheduler places its pod, on nodes labelled as each driver labels them."""

from contextlib import contextmanager

import pytest
import yaml

from tests.support.clouds import OpenStack, ResourceManager
from tests.support.installed import Install
from tests.support.objects import expr, node, patched, term, volume
from tests.support.process import berth, until
from tests.support.server import Server
from tests.support.storage import AZURE_DISK, VSPHERE, account, bound_pod, csi, ebs_volume, provisioned
from tests.support.vcenter import Vcenter
from webhook.model.labels import BETA_ZONE, HOSTNAME, REGION, ZONE
from webhook.volumes.topology import terms_of

K8S_ZONE, K8S_REGION = "topology.csi.vmware.com/k8s-zone", "topology.csi.vmware.com/k8s-region"
DISK = csi("0c75d40e-7576-4fe7-8aaa-a92946e2805d", VSPHERE)
LAST_RESORT = [{"key": "last", "effect": "PreferNoSchedule"}]


@pytest.fixture(scope="module")
def scheduler(plane):
    plane.start_scheduler()


@pytest.fixture
def nodes(plane, scheduler):
    """Make the node `right`, and `wrong`, which the scheduler would rather use."""

    def make(right, wrong):
        plane.create(node("right", labels=right, taints=LAST_RESORT))
        plane.create(node("wrong", labels=wrong))

    yield make
    plane.http.delete(plane.url_of(node(""), named=False))


def landing(plane, name):
    made = bound_pod(plane, name)
    return until(lambda: plane.get(made)["spec"].get("nodeName"), "the pod to be scheduled")


def placement(stored):
    return stored["metadata"].get("labels"), stored["spec"].get("nodeAffinity")


# A volume; the labels of the right node and of the wrong one; where its pod lands; a warning.
FROM_LABELS = {
    "ga-keys": ({"labels": {ZONE: "a"}}, {ZONE: "a"}, {}, "right", ""),
    "already-confined": (
        {"labels": {BETA_ZONE: "a"}, "terms": [term(expr(BETA_ZONE, "In", "a"))]},
        {BETA_ZONE: "a"},
        {BETA_ZONE: "b"},
        "right",
        "",
    ),
    "beta-keys": ({"labels": {BETA_ZONE: "a"}}, {BETA_ZONE: "a"}, {}, "right", f"uses {BETA_ZONE}"),
    "tag-categories": (
        {"labels": {ZONE: "a", REGION: "r"}},
        {K8S_ZONE: "a", K8S_REGION: "r"},
        {K8S_ZONE: "b", K8S_REGION: "r"},
        "right",
        f"uses {K8S_ZONE}",
    ),
    "no-keys": ({"labels": {ZONE: "a"}}, {}, {}, "wrong", f"carries {ZONE}"),
    "no-keys-on-its-host": (
        {"labels": {ZONE: "a"}, "terms": [term(expr(HOSTNAME, "In", "right"))]},
        {},
        {ZONE: "a"},
        "right",
        f"carries {ZONE}",
    ),
}


@pytest.fixture(scope="module")
def server(plane, tmp_path_factory):
    flags = ("--kubeconfig", account(plane, "reader", ("--verb=list,watch", "--resource=nodes")))
    with Server(tmp_path_factory.mktemp("berth"), *flags, "--no-attach-limits") as running:
        running.register(plane)
        yield running
        assert running.logged("internal error") == []


@pytest.mark.parametrize("name", FROM_LABELS)
def test_a_labelled_volume_gets_its_pod_scheduled(plane, server, nodes, name):
    fields, right, wrong, lands, warning = FROM_LABELS[name]
    nodes(right, wrong)
    made = volume(name, source=DISK, **fields)
    stderr = plane.kubectl("apply", "-f", "-", stdin=made).stderr
    assert landing(plane, name) == lands
    assert warning in stderr
    assert ("Warning: berth:" in stderr) == bool(warning)
    stored = plane.get(made)
    plane.patch(made, made)  # the original affinity again
    assert placement(plane.get(made)) == placement(stored)

    printed = berth("patch", "-", "--kubeconfig", plane.kubeconfig, stdin=yaml.safe_dump(made))
    assert placement(yaml.safe_load(printed.stdout)) == placement(stored)
    assert warning in printed.stderr


@pytest.fixture
def serving(plane, tmp_path):
    """Start and register a berth that asks this cloud."""

    @contextmanager
    def started(cloud, config=None):
        flags = (f"--cloud-provider={cloud.provider}", f"--cloud-config={cloud.config_file(config)}")
        flags += ("--kubeconfig", plane.kubeconfig, "--no-attach-limits")
        with Server(tmp_path / "berth", *flags, env={**cloud.env(), "no_proxy": "*"}) as running:
            running.register(plane)
            yield running

    return started


def from_a_template(plane, name, source):
    """Create a volume with the annotation that the vendors' examples carry, and again. Where its pod lands."""
    made = provisioned(volume(name, source=source), identity=False)
    stored = plane.create(made)
    plane.kubectl("replace", "-f", "-", stdin=made)
    assert placement(plane.get(made)) == placement(stored)
    return landing(plane, name)


def labels_given(server, source):
    made = volume(source=source)
    return patched(made, server.admit("/admit", made, timeout="30s"))["metadata"]["labels"]


def test_azure_disks(plane, nodes, serving, tmp_path):
    key, region = "topology.disk.csi.azure.com/zone", {REGION: "westeurope"}
    zonal = {ZONE: "westeurope-3", **region}
    nodes({ZONE: "0", key: "", **region}, {key: "westeurope-3", **zonal})
    with ResourceManager(tmp_path) as cloud, serving(cloud) as server:
        disk, non_zonal = cloud.add("3"), csi(cloud.add(name="plain"), AZURE_DISK)
        for source in (csi(disk, AZURE_DISK), {"azureDisk": {"diskURI": disk}}):
            assert labels_given(server, source) == zonal
        assert from_a_template(plane, "non-zonal", non_zonal) == "right"
        assert "is in no availability zone" in server.admit("/admit", volume(source=non_zonal))["warnings"][0]
        denied = server.admit("/admit", volume(source=non_zonal, labels=zonal))
        assert "contradicts the cloud, which says that it is in none" in denied["status"]["message"]


def test_cinder_volumes(plane, nodes, serving, tmp_path):
    key, driver = "topology.cinder.csi.openstack.org/zone", "cinder.csi.openstack.org"
    nodes({key: "Rack-1-east"}, {key: "az-2", ZONE: "az-2"})
    with OpenStack(tmp_path) as cloud, serving(cloud) as server:
        disk = cloud.add("az-2")
        for source in (csi(disk, driver), {"cinder": {"volumeID": disk}}):
            assert labels_given(server, source) == {ZONE: "az-2"}
        assert from_a_template(plane, "cinder", csi(cloud.add("Rack 1 (east)"), driver)) == "right"


def test_vspheres_topology_categories(plane, nodes, serving, tmp_path):
    nodes({K8S_ZONE: "a", K8S_REGION: "east"}, {K8S_ZONE: "b", K8S_REGION: "east"})
    with Vcenter(tmp_path) as cloud, serving(cloud, cloud.config(labels="topology-categories = k8s-region,k8s-zone")):
        cloud.registered[DISK["csi"]["volumeHandle"]] = "in-a"
        assert from_a_template(plane, "categories", DISK) == "right"


def test_the_install_reads_nodes_and_works_on_under_an_older_role(plane, nodes, tmp_path):
    nodes({BETA_ZONE: "a"}, {})
    other, disk = volume(labels={BETA_ZONE: "a"}), ebs_volume(labels={BETA_ZONE: "a"})

    def written(made):
        answer = plane.post(made, dry_run=True)
        return answer.ok and terms_of(answer.json()) and answer.json()["spec"]["nodeAffinity"]["required"]

    with Install(plane, tmp_path) as install:
        role = install.object("ClusterRole")
        plane.patch(role, {"rules": [rule for rule in role["rules"] if "nodes" not in rule["resources"]]})
        (replica,) = install.scale_up(1)
        until(lambda: "cannot read nodes" in replica.process.log.read_text(), "the log to say so")
        assert until(lambda: written(disk), "the first patch") == {"nodeSelectorTerms": [term(expr(ZONE, "In", "a"))]}
        assert "no nodes could be seen" in plane.post(other, dry_run=True).headers["Warning"]
        assert not written(other)
        install.apply()
        by_beta_key = {"nodeSelectorTerms": [term(expr(BETA_ZONE, "In", "a"))]}
        until(lambda: written(other) == by_beta_key, "the new right to be used")


def test_nodes_that_a_failed_watch_left_behind_decide_nothing(plane, nodes, tmp_path):
    nodes({ZONE: "a"}, {})
    made = volume(labels={ZONE: "a"})
    with Server(tmp_path, "--kubeconfig", plane.kubeconfig, "--no-attach-limits") as server:
        assert "patch" in server.admit("/mutate", made)
        plane.api_server.kill()
        until(lambda: server.logged("cannot read nodes"), "the watch to fail")
        assert "patch" not in server.admit("/mutate", made)
        assert "patch" in server.admit("/mutate", ebs_volume(labels={ZONE: "a"}))
        plane.start_api_server()
        until(lambda: "patch" in server.admit("/mutate", made), "the watch to recover")
