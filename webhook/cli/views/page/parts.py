"""What a command puts on its page. The scripts read these fields under their names in camel case."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Literal

from msgspec import Struct

AT_RISK = "at risk"
Items = Literal["nodes", "workloads"]


class Tone(StrEnum):
    """Each has a colour and a sign in style/tones.css."""

    BAD = "bad"
    WARN = "warn"
    RISK = "risk"
    UNKNOWN = "unknown"
    GOOD = "good"
    NEW = "new"
    IDLE = "idle"


class PagePart(Struct, rename="camel", frozen=True):
    pass


class VerdictLabel(PagePart, frozen=True):
    """A verdict, or a flag that may go with any. One that has a `meaning` gets a count, which filters by it."""

    tone: Tone
    meaning: str = ""
    counts: Items = "nodes"
    always: bool = False  # its count is shown even if it is 0


class OutcomeLabel(PagePart, frozen=True):
    """What becomes of a pod, and the verdict under which the filter shows it."""

    tone: Tone
    verdict: str


class Legend(PagePart, frozen=True):
    """A command's own words. Verdicts and outcomes come the worst first."""

    command: str
    verdicts: Mapping[str, VerdictLabel]
    outcomes: Mapping[str, OutcomeLabel]
    workload_columns: Sequence[str]
    about_nodes: str
    pods_title: str = "Pods"
    leads_with: Items = "nodes"


class Cause(PagePart, frozen=True):
    """Reasons are a message, its details and a field. Each fix is an alternative to the others."""

    title: str
    tone: Tone
    reasons: tuple[tuple[str, tuple[str, ...], str], ...]
    fixes: tuple[str, ...]


class PodEntry(Struct, array_like=True, omit_defaults=True, frozen=True):
    """A cluster has too many of them to spell out the keys. Its workload and causes are given by their numbers."""

    name: str
    workload: int
    outcome: str
    causes: Sequence[int] = ()
    flags: Sequence[str] = ()
    remark: str = ""


class WorkloadEntry(PagePart, frozen=True):
    """It is labelled with its `outcome`, if it has one. One that is listed for several outages has a `case` in each."""

    kind: str
    name: str
    verdict: str
    cells: Sequence[str]
    outcome: str = ""
    case: str = ""
    flags: Sequence[str] = ()
    remarks: Sequence[str] = ()
    causes: Sequence[int] = ()  # beside those of its pods


class Share(PagePart, frozen=True):
    """How much of a resource is requested."""

    part: float
    words: str


class Load(PagePart, frozen=True):
    """A node that is not there has no share."""

    resource: str
    before: Share | None
    after: Share | None
    is_main: bool = True  # it is drawn in the overview too


class NodeEntry(PagePart, frozen=True):
    name: str
    verdict: str
    summary: str = ""
    flags: Sequence[str] = ()
    certainty: str = ""
    about: str = ""  # unlike a remark, it is no finding
    remarks: Sequence[str] = ()
    causes: Sequence[int] = ()  # beside those of its pods
    pods: Sequence[PodEntry] = ()
    step: int = 0  # in an upgrade, from 1
    loads: Sequence[Load] = ()


class ZoneEntry(PagePart, frozen=True):
    """The bars of all zones are drawn to one scale."""

    name: str
    summary: str
    bar: Mapping[str, int]  # by verdict
    detail: str = ""


class Overview(PagePart, frozen=True):
    title: str
    zones: Sequence[ZoneEntry]  # in the order that they are shown in
    findings: Sequence[str] = ()
    stops_at: int = 0  # the step at which an upgrade stops
    loads: Sequence[Load] = ()  # of all the nodes together
    commands: Sequence[str] = ()
    about_commands: str = ""
