"""A budget's scale beside the real disruption controller, where a custom resource owns the pods' ReplicaSets."""

from tests.e2e.test_checker import define
from tests.support.checking import budget, like_web
from tests.support.explaining import state_with
from tests.support.objects import deployment
from tests.support.operators import owned, rollout
from tests.support.process import until
from webhook.scheduling.simulate.budgets import Budgets


def test_a_rollouts_replica_sets_count_and_not_the_rollout(plane):
    plane.start_controllers("replicaset-controller", "disruption-controller")
    define(plane, "argoproj.io", "Rollout", "v1alpha1")
    uid = plane.create(rollout(4))["metadata"]["uid"]
    for name, replicas in (("web-stable", 4), ("web-canary", 1)):
        child = owned(like_web(deployment(name, replicas=replicas), "ReplicaSet"), "argoproj.io/v1alpha1/Rollout/web")
        child["metadata"]["ownerReferences"][0]["uid"] = uid
        plane.create(child)
    written = budget(maxUnavailable=1)
    until(lambda: len(plane.list("v1", "Pod")) == 5, "the pods")
    plane.create(written)
    expected = until(lambda: plane.get(written)["status"]["expectedPods"], "the budget's status")
    sets = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", **app} for app in plane.list("apps/v1", "ReplicaSet")]
    pods = [{"apiVersion": "v1", "kind": "Pod", **entry} for entry in plane.list("v1", "Pod")]
    state = state_with([written, *sets, *pods[:-1]])  # one pod is yet to be made again
    (status,) = Budgets(state).matching(next(iter(state.pods.templates())))
    assert status.scale == expected == 5
