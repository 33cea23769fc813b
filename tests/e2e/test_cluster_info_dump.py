"""What the real `kubectl cluster-info dump` writes is read as the live cluster is."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.objects import deployment, node, pod
from webhook.manifests.snapshot import load_snapshot

KINDS = ("Node", "Pod", "Deployment")


@pytest.fixture(scope="module", autouse=True)
def objects(plane):
    """The node has no address, so the API server answers a request for logs without calling a kubelet."""
    assert "addresses" not in plane.create(node("n1"))["status"]
    plane.kubectl("create", "namespace", "shop")
    for obj in (
        pod("bound", nodeName="n1"),
        pod("waiting"),
        pod("far", namespace="shop"),
        deployment(namespace="shop"),
    ):
        plane.create(obj)


def dumped(plane, folder, *flags, to_folder):
    if to_folder:
        plane.kubectl("cluster-info", "dump", *flags, "--output-directory", folder.path / "dump")
    else:
        folder.write("dump", plane.kubectl("cluster-info", "dump", *flags).stdout)
    return load_snapshot("dump")


@pytest.mark.parametrize("to_folder", [False, True], ids=["standard output", "a folder"])
@pytest.mark.parametrize("output", ["json", "yaml"])
def test_a_dump_of_all_namespaces(plane, folder, output, to_folder):
    cluster = dumped(plane, folder, "-A", "-o", output, to_folder=to_folder)
    folder.write("live.json", folder.run("snapshot", "--kubeconfig", plane.kubeconfig)[1])
    live = load_snapshot("live.json")
    assert [set(cluster.objects(kind)) for kind in KINDS] == [set(live.objects(kind)) for kind in KINDS]
    assert (cluster.knows("DaemonSet"), cluster.knows("StatefulSet"), cluster.gaps) == (True, False, [])
    assert timedelta() <= datetime.now(UTC) - datetime.fromisoformat(cluster.read_at) < timedelta(hours=1)
    status, report = folder.report("audit", "--cluster", "dump")
    assert (status, report["unreadable"]) == (0, [])


@pytest.mark.parametrize("to_folder", [False, True], ids=["standard output", "a folder"])
def test_by_default_it_covers_two_namespaces_and_berth_says_so(plane, folder, to_folder):
    assert {name for _, name in dumped(plane, folder, to_folder=to_folder).objects("Pod")} == {"bound", "waiting"}
    notes = folder.report("drain", "--cluster", "dump")[1]["notes"]
    assert any("holds the pods of only 2 namespaces" in note for note in notes)
