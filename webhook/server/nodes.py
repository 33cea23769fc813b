"""The nodes' labels, which decide the keys of a volume's affinity."""

from typing import TYPE_CHECKING

from webhook import log
from webhook.model.selectors import Labels

if TYPE_CHECKING:
    from webhook.kube.watch import ClusterWatch

_UNREAD = "cannot read nodes, so only the disks of AWS, GCE and Azure are tied to their zone"


class NodeLabels:
    def __init__(self, state: "ClusterWatch | None") -> None:
        self._state = state
        self._logged_as_unread = False

    def prepare(self) -> None:
        if self._state is not None:
            self._state.follow("Node")

    def ready(self) -> bool:
        """Waits for the first attempt to list nodes, whatever came of it: berth is safe without them."""
        return self._state is None or self._state.tried("Node")

    def current(self) -> list[Labels]:
        """Returns no nodes unless the watch is current. A partial or stale list would mislead."""
        if self._state is None or not self._state.current("Node"):
            return []
        return [node["metadata"].get("labels") or {} for node in self._state.cluster.objects("Node").values()]

    def log_change(self) -> None:
        """Says once that nodes cannot be read, and again each time that this starts anew."""
        unread = self._state is not None and self.ready() and not self._state.current("Node")
        if unread and not self._logged_as_unread:
            log.event("warning", _UNREAD, remedy="let berth list and watch nodes")
        self._logged_as_unread = unread
