"""Defines the question that every cloud is asked about a disk, and how it answers or fails."""

from typing import NamedTuple, Protocol

from webhook.model.disks import Topology
from webhook.model.selectors import Selector

# This timeout only frees a connection that nobody waits for any more. The deadline of a request is in `lookup`.
SOCKET_SECONDS = 15

NOT_FOUND = "not-found"
FORBIDDEN = "forbidden"
THROTTLED = "throttled"
TIMED_OUT = "silent"
UNAVAILABLE = "unavailable"
AMBIGUOUS = "ambiguous"
MALFORMED = "malformed"
ERROR = "error"

_MAX_DETAIL = 240  # how many characters of the cloud's own message are shown
_MESSAGES = {
    NOT_FOUND: "{disk} was not found{detail}. Check its id, and the account and region that berth looks in.",
    FORBIDDEN: "berth is forbidden to read {disk}{detail}. Check its credentials; they need {permission}.",
    THROTTLED: "the look-up of {disk} was throttled{detail}. Try again shortly.",
    TIMED_OUT: "the look-up of {disk} timed out with no answer{detail}. Check berth's route to the cloud's API.",
    UNAVAILABLE: "the cloud's API was unavailable for {disk}{detail}. Try again, or check berth's route to it.",
    AMBIGUOUS: "{disk} is ambiguous{detail}.",
    MALFORMED: "{disk} has a malformed id{detail}.",
    ERROR: "the look-up of {disk} failed{detail}.",
}


class Failure(Exception):
    def __init__(self, kind: str, detail: object = "") -> None:
        super().__init__(kind, detail)
        words = " ".join(str(detail).split()).rstrip(".")
        self.kind, self.detail = kind, words if len(words) <= _MAX_DETAIL else words[:_MAX_DETAIL] + "..."

    @classmethod
    def of_status(cls, status: int, detail: object, *, about_disk: bool = False) -> "Failure":
        """Classifies an HTTP status.

        A 404 means a missing disk only if it is `about_disk`, that is, in the cloud's own error format. Any other 404
        comes from a wrong endpoint.
        """
        if status == 404 and about_disk:
            return cls(NOT_FOUND, detail)
        kinds = {401: FORBIDDEN, 403: FORBIDDEN, 408: UNAVAILABLE, 429: THROTTLED}
        return cls(kinds.get(status, UNAVAILABLE if status >= 500 else ERROR), detail)

    @property
    def transient(self) -> bool:
        return self.kind in (THROTTLED, TIMED_OUT, UNAVAILABLE)

    def describe(self, disk: str, permission: str) -> str:
        detail = f" ({self.detail})" if self.detail else ""
        return _MESSAGES[self.kind].format(disk=disk, detail=detail, permission=permission)


class Query(NamedTuple):
    """A query names one disk. Equal queries share a look-up and a place in the cache."""

    id: str
    zones: tuple[str, ...] = ()  # where the volume says that it is, for clouds in which an id alone is not unique


class Answer(NamedTuple):
    topology: Topology = Topology()
    zoneless: bool = False  # attaches only to nodes that are in no zone
    note: str = ""  # follows the disk's name in a warning
    driver_requires: Selector = ()  # what its CSI driver asks of a node, where the topology does not say it


class Cloud(Protocol):
    """One cloud's client.

    Its constructor takes the bytes of the cloud config, or None if there is none. It raises BerthError for a bad
    config, and touches no network.
    """

    noun: str
    permission: str

    def query(self, disk_id: str, zones: tuple[str, ...]) -> Query | None:
        """Parses a disk's id, or raises Failure. Returns None for a kind of disk that has no zone."""

    def fetch(self, query: Query) -> Answer:
        """Asks the cloud once, with no retries, or raises Failure. Several calls may run at once."""
