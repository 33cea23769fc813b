"""A plugin needs one class and one line of the profile, and with the defaults it cannot make a verdict false."""

import pytest

from tests.support.explaining import karpenter, nodes_in, one, wants
from tests.support.objects import deployment, pod
from webhook.model.labels import INSTANCE_TYPE
from webhook.scheduling import profiles
from webhook.scheduling.framework.filters import Filter, Reserves
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import LocalFilter


class NeedsCompany(Filter):
    """The worst case for a proof: a node passes only while it has a pod, so no empty node does."""

    def fits(self, pod, node):
        return bool(self.state.pods.on(node.name))


class AtMostTwo(LocalFilter):
    def fits(self, pod, node):
        return len(self.state.pods.on(node.name)) < 2


class OddOnFirstNode(LocalFilter):
    """It tells apart replicas, and nodes, that every other filter takes to be alike."""

    def fits(self, pod, node):
        return node.name == "n1" or int(pod.name[-1]) % 2 == 0


class HasDevice(LocalFilter):
    """It knows the devices of the cluster's nodes, where there are none, and nothing of nodes that are yet to come."""

    def fits(self, pod, node):
        return False


class DevicesOnNewNodes(LocalFilter, NewNodes):
    """A new node comes with a device, which the plugin keeps in the state."""

    @classmethod
    def add_node(cls, state, node, like):
        state.plugin_data[cls, node.name] = True

    def fits(self, pod, node):
        return bool(self.state.plugin_data.get((type(self), node.name)))


class OneLicence(Filter, Reserves):
    def fits(self, pod, node):
        return not self.state.plugin_data.get(type(self))

    def reserve(self, pod, node, placed):
        self.state.plugin_data[type(self)] = True


FILLER = pod("filler", nodeName="n1", **wants(cpu="8"))
SMALL = pod("small", nodeName="n1")


@pytest.mark.parametrize(
    ("plugin", "workload", "others", "verdict", "placeable"),
    [
        pytest.param(NeedsCompany, deployment(replicas=2), [SMALL], "fits", 2, id="passes"),
        pytest.param(NeedsCompany, deployment(**wants(cpu="1")), [SMALL, FILLER], "unknown", 0, id="would if one left"),
        pytest.param(NeedsCompany, deployment(**wants(cpu="9")), [SMALL], "never", 0, id="another filter proves it"),
        pytest.param(AtMostTwo, deployment(replicas=4), [SMALL], "blocked", 3, id="local, blocked"),
        pytest.param(AtMostTwo, deployment(replicas=5), [], "never", 4, id="local, never"),
        pytest.param(OddOnFirstNode, deployment(replicas=4, **wants(cpu="4")), [], "fits", 4, id="no false symmetry"),
    ],
)
def test_verdicts(monkeypatch, plugin, workload, others, verdict, placeable):
    monkeypatch.setattr(profiles, "SCHEDULER", [*profiles.SCHEDULER, plugin])
    found = one(workload, [*nodes_in("ab"), *others])
    assert (found.verdict, found.placeable) == (verdict, placeable)


def test_it_is_named_as_the_reason(monkeypatch):
    monkeypatch.setattr(profiles, "SCHEDULER", [*profiles.SCHEDULER, AtMostTwo])
    assert one(deployment(replicas=5), nodes_in("ab")).reasons[0].message == "does not pass AtMostTwo"


@pytest.mark.parametrize(("plugin", "is_guessed"), [(HasDevice, True), (DevicesOnNewNodes, False)])
def test_a_node_pool_may_add_a_node_that_passes(monkeypatch, plugin, is_guessed):
    monkeypatch.setattr(profiles, "SCHEDULER", [*profiles.SCHEDULER, plugin])
    nodes = nodes_in("a", labels={"karpenter.sh/nodepool": "burst", INSTANCE_TYPE: "m"})
    found = one(deployment(), [*nodes, karpenter()])
    assert (found.verdict, found.cause, found.scale_up) == ("unknown", "scale-up", {"burst": 1})
    assert (
        any(plugin.__name__ in reason.message for reason in found.reasons if reason.kind == "uncertainty") == is_guessed
    )


def test_what_a_plugin_reserves_stays_in_its_fork(monkeypatch):
    monkeypatch.setattr(profiles, "SCHEDULER", [*profiles.SCHEDULER, OneLicence])
    found = one(deployment(replicas=2), nodes_in("ab"))
    assert (found.placeable, len(found.ranking)) == (1, 2)
