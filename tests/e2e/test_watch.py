"""List-and-watch against the real API server."""

import threading
import time

import pytest

from tests.e2e.test_checker import define
from tests.support.objects import node
from tests.support.process import until
from webhook.kube import client, watch
from webhook.kube.connection import context
from webhook.kube.paths import path_of
from webhook.model.cluster import Cluster
from webhook.model.sharing import SharedParts


def names(cluster):
    return {name for _, name in cluster.objects("Node")}


@pytest.fixture
def api(plane):
    return client.Api(str(plane.kubeconfig))


def test_a_list_is_paged_trimmed_and_followed(plane, api, monkeypatch):
    monkeypatch.setattr(client, "_PAGE", 2)
    for i in range(5):
        plane.create(node(f"n{i}"))
    assert [len(page["items"]) for page in api.pages(path_of("Node"))] == [2, 2, 1]
    state = watch.ClusterWatch(api)
    assert not state.synced("Node")
    state.follow("Node")
    state.follow("NodePool")  # not installed
    until(lambda: state.synced("Node", "NodePool"), "the lists")
    assert names(state.cluster) == {f"n{i}" for i in range(5)}
    assert "managedFields" not in state.cluster.get("Node", "n0")["metadata"]
    plane.delete(node("n0"))
    plane.patch(node("n1"), {"spec": {"unschedulable": True}})
    until(lambda: state.cluster.get("Node", "n1").get("spec", {}).get("unschedulable"), "the change")
    assert "n0" not in names(state.cluster)
    state.close()


def test_a_kind_is_followed_in_an_older_version_where_only_that_is_served(plane, api):
    define(plane, "kueue.x-k8s.io", "LocalQueue", "v1beta1")
    state = watch.ClusterWatch(api)
    state.follow("LocalQueue")
    until(lambda: state.synced("LocalQueue"), "the list")
    plane.create({"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "LocalQueue", "metadata": {"name": "main"}})
    until(lambda: state.cluster.get("LocalQueue", "main", "default"), "the queue", 10)
    state.close()


def test_a_forbidden_kind_settles_is_logged_once_and_follows_its_rights(plane, monkeypatch, capfd):
    monkeypatch.setattr(watch, "_SLOW_BACKOFF", 0.1)
    plane.create(node("first"))
    plane.kubectl("create", "serviceaccount", "late")
    token = plane.kubectl("create", "token", "late").stdout.strip()
    state = watch.ClusterWatch(client.Api(str(plane.kubeconfig_for(token, "late"))))
    state.follow("Node")
    until(lambda: state.settled("Node"), "the refusal")
    assert (state.synced("Node"), state.cluster.knows("Node"), state.cluster.withheld) == (False, False, {"Node"})
    time.sleep(0.5)
    assert capfd.readouterr().err.count("watch forbidden") == 1
    assert state.ages()["Node"] < 0.5

    # The right to list is enough, though changes then come slowly.
    plane.kubectl("create", "clusterrole", "late", "--verb=list", "--resource=nodes")
    plane.kubectl("create", "clusterrolebinding", "late", "--clusterrole=late", "--serviceaccount=default:late")
    until(lambda: state.synced("Node"), "the right")
    plane.create(node("second"))
    until(lambda: "second" in names(state.cluster), "the next list")
    assert not state.cluster.withheld

    plane.kubectl("delete", "clusterrolebinding", "late")
    until(lambda: not state.synced("Node"), "the loss of the right")
    assert "first" in names(state.cluster)
    assert not state.cluster.knows("Node")
    state.close()


def test_what_changed_during_an_outage_is_caught_up_after_410(plane, api):
    for name in ("gone", "kept"):
        plane.create(node(name))
    follower = watch._Watch(api, Cluster(), SharedParts(), "Node", [path_of("Node")], {})
    follower._list()
    plane.delete(node("gone"))
    plane.create(node("new"))
    # A restarted API server has no history from before, so the old version cannot be resumed.
    plane.api_server.kill()
    with pytest.raises(client.ApiError, match="cannot reach"):
        follower._watch()
    plane.start_api_server()
    with pytest.raises(client.ApiError) as expired:
        follower._watch()
    assert expired.value.status == 410
    threading.Thread(target=follower.run, daemon=True).start()
    until(lambda: names(follower.cluster) & {"gone", "kept", "new"} == {"kept", "new"}, "the new list")
    follower.closed = True


def test_a_pods_service_account_is_used_in_the_cluster(plane, tmp_path, monkeypatch):
    plane.kubectl("create", "serviceaccount", "probe")
    (tmp_path / "token").write_text(plane.kubectl("create", "token", "probe").stdout.strip())
    (tmp_path / "ca.crt").write_text((plane.dir / "ca.crt").read_text())
    monkeypatch.setattr(context, "SERVICE_ACCOUNT", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    with pytest.raises(client.ApiError, match=r"403 .*system:serviceaccount:default:probe"):
        client.Api(in_cluster=True).get(path_of("Node"))
