"""Models the attach-detach controller (pkg/controller/volume/attachdetach), for disks that attach to one node only.

A disk stays on its node while any pod there has its claim, even a terminating one. The forced detach after six minutes
needs that pod to be gone, so on a node that is down it never starts.
"""

from webhook.model.cluster import Key
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.state.claims import ClaimUse
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.single_node_disks import has_started, single_node_disks, users_of


class Attachments:
    """Tracks which node each disk is attached to during one play, which began on the state `before`."""

    def __init__(self, before: ClusterState, choices: Choices) -> None:
        self._before, self._choices = before, choices
        self._nodes: dict[Key, str] = {}
        self.waiting: list[WantedPod] = []  # pods that have a node, and a disk that is elsewhere

    def attach(self, state: ClusterState, wanted: WantedPod) -> bool:
        """Attaches what it can of a pod's disks, and returns whether it has them all."""
        pod, claims = wanted.pod, wanted.pod.claims()
        if all(other is pod for claim in claims for other in state.pods.using(claim)):
            self._nodes.update(dict.fromkeys(claims, pod.node))
            elsewhere = []
        else:
            elsewhere = [use for use in single_node_disks(state, pod) if self._node_of(state, use) != pod.node]
        wanted.unattached = elsewhere[0] if elsewhere else None
        return not elsewhere

    def holders(self, state: ClusterState, use: ClaimUse) -> list[PodInfo]:
        """Returns the pods that keep the disk where it is."""
        return [pod for pod in self._users(state, use) if pod.node == self._nodes.get(use.key)]

    def _node_of(self, state: ClusterState, use: ClaimUse) -> str:
        if use.key not in self._nodes:
            started = (pod for pod in users_of(self._before, use) if has_started(pod))
            self._nodes[use.key] = min((pod.node for pod in started), default="")
        wanted_on = sorted({pod.node for pod in self._users(state, use)})
        if self._nodes[use.key] not in wanted_on:
            self._nodes[use.key] = self._choices.one_of(wanted_on)
        return self._nodes[use.key]

    def _users(self, state: ClusterState, use: ClaimUse) -> list[PodInfo]:
        """Returns the pods that use the disk.

        One that began to terminate during the play counts until the play ends it.
        """
        ending = (pod for pod in state.on_nodes(state.pods.using(use.key)) if pod not in self._before.pods)
        return list(dict.fromkeys((*users_of(state, use), *ending)))
