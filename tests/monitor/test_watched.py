"""When the watched cluster counts as changed, and as current."""

import gc

import pytest

from webhook.autoscaler_status import reduced_status
from webhook.model.cluster import Cluster
from webhook.model.resources import AUTOSCALER_STATUS, MONITORED_KINDS
from webhook.monitor.watched import WatchedCluster


class Watches:
    """Stands in for the watches, so that a minute can pass at once."""

    def __init__(self):
        self.cluster, self.failing, self.listing = Cluster(), set(), set()

    def follow(self, kind, **_):
        self.cluster.declare(kind)

    def current(self, kind):
        return kind not in {*self.failing, *self.listing, *self.cluster.withheld}

    def tried(self, kind):
        return kind not in self.listing


@pytest.fixture
def watches(monkeypatch):
    monkeypatch.setattr(gc, "freeze", lambda: None)
    return Watches()


def currency(watched, *times):
    return [(watched.refresh(now), watched.is_current)[1] for now in times]


def test_a_list_is_waited_for_however_long_it_takes(watches):
    watches.listing.add("ReplicaSet")
    assert currency(WatchedCluster(watches), 0, 600) == [False, False]


@pytest.mark.parametrize("kind", ["Node", "Pod"])
def test_nothing_is_asked_without_nodes_or_pods(watches, kind):
    watches.cluster.withheld.add(kind)
    watched = WatchedCluster(watches)
    assert (currency(watched, 0, 600), watched.unreadable) == ([False, False], {kind: "forbidden"})


def test_a_kind_that_keeps_failing_counts_as_not_known(watches):
    watched = WatchedCluster(watches)
    watched.refresh(0)
    watches.failing.add("NodePool")
    assert currency(watched, 10, 69) == [False, False]
    assert (watched.refresh(70), watched.is_current, watched.unreadable) == (True, True, {"NodePool": "failing"})
    watches.failing.clear()
    assert (watched.refresh(71), watched.unreadable) == (True, {})
    watches.failing.add("NodePool")
    currency(watched, 100, 200)
    assert not watched.as_snapshot().knows("NodePool")


def test_after_an_outage_the_slower_watches_are_waited_for(watches):
    watched = WatchedCluster(watches)
    watched.refresh(0)
    watches.failing = set(MONITORED_KINDS)
    currency(watched, 1, 600)
    watches.failing, watches.cluster.withheld = {"Deployment"}, {"Job"}
    assert currency(watched, 601, 630) == [False, False]


def test_the_autoscalers_heartbeat_is_no_change(watches):
    def changes(time, health):
        status = f"time: '{time}'\nclusterWide: {{health: {{status: {health}}}}}"
        written = {"metadata": {"name": AUTOSCALER_STATUS, "namespace": "kube-system"}, "data": {"status": status}}
        watches.cluster.put(AUTOSCALER_STATUS, reduced_status(written))
        return watched.refresh(0)

    watched = WatchedCluster(watches)
    assert [changes(1, "Healthy"), changes(2, "Healthy"), changes(3, "Unhealthy")] == [True, False, True]
