"""Finds the likely verdicts of drains and outages, for a caller that needs no reasons, fixes or other orders."""

from collections.abc import Iterator

from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.simulate.scenarios.drain import NodeDrain, drain
from webhook.scheduling.simulate.scenarios.outage import Loss, ReplicaCounts, outage
from webhook.scheduling.simulate.scenarios.sure_drain import SureDrains
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.state.cluster_state import ClusterState


def likely_drains(state: ClusterState) -> Iterator[NodeDrain]:
    """Drains each node on its own."""
    baseline = Baseline(state, many_plays=True)
    sure = SureDrains(baseline)
    for name in state.nodes.names(state.nodes.all):
        yield sure.of(name) or drain(Simulation(baseline, Choices()), [name])[0]


def likely_zone_losses(state: ClusterState) -> Iterator[tuple[str, Loss]]:
    """Takes each zone down in turn, and yields its name with each workload that loses a pod."""
    baseline = Baseline(state, many_plays=True)
    before = ReplicaCounts.of(baseline)
    for zone, nodes in state.nodes.zones().items():
        if zone:
            yield from ((zone, loss) for loss in outage(Simulation(baseline, Choices()), before, nodes, zone))
