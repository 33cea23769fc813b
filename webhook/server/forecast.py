"""Warn at admission, from the watched state, that a workload will not be scheduled or rolled out."""

from typing import TYPE_CHECKING

from webhook.model.findings import Problem
from webhook.policy import Policy
from webhook.server.review import Request

if TYPE_CHECKING:
    from webhook.kube.watch import ClusterState


class Forecast:
    def __init__(self, state: "ClusterState") -> None:
        self._state = state

    def prepare(self, policy: Policy) -> None:
        """Start the watches. Called at the start and after each reload, if the policy turns the warnings on."""

    def problems(self, request: Request, policy: Policy) -> list[tuple[str, Problem]]:
        """Each problem with its rule's name. Called with the whole object, for what no other rule denies."""
        return []
