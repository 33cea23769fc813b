"""The findings of one run of the checker, and its report."""

from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from webhook.manifests.reader import Unreadable
from webhook.model.findings import ERROR, WARNING, Extent
from webhook.render.entries import Unchecked

if TYPE_CHECKING:
    from webhook.model.snapshot_age import SnapshotAge

# Like "audit" and "exempt", these are reasons why a finding is only counted.
IGNORED, BASELINED, AT_BASE = "ignored", "baseline", "base"


class _FindingFields(NamedTuple):
    rule: str
    severity: str
    file: str  # empty for an object of a live cluster
    line: int  # from 1; 0 where there is no file, or the line is not certain
    kind: str
    namespace: str
    name: str
    field: str
    message: str
    remedy: str


class Finding(_FindingFields):
    """One entry of `findings` in the JSON report, and public through `webhook.api`."""

    # These are no items of the tuple, since programs unpack that.
    via = ""  # what was rendered
    cluster = ""  # the one of the policy's `clusters` that it is bound for

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}".rstrip()

    def with_via(self, via: str) -> "Finding":
        return self._with(via, self.cluster)

    def with_cluster(self, cluster: str) -> "Finding":
        return self._with(self.via, cluster)

    def _with(self, via: str, cluster: str) -> "Finding":
        finding = Finding(*self)
        if via:
            finding.via = via
        if cluster:
            finding.cluster = cluster
        return finding


class Result(NamedTuple):
    """A finding, with what only baselines and some reports need."""

    finding: Finding
    fingerprint: str  # of the offending value, so that it outlives edits around it
    written_names: tuple[str, str, str]  # the kind, namespace and name as the finding's file has them
    order: int  # of its object in the input
    excerpt: str
    api_version: str
    uid: str
    asked_by: str  # the file that asks for its render
    mistake: Hashable  # equal for findings that one edit mends; None in a plain file
    is_whole_block: bool  # so that one object may have the same mistake many times
    offender: str  # the key or the value that is wrong, if it is a string
    extent: Extent = Extent()
    copies: tuple["Result", ...] = ()  # of a mistake that several renders have, the result of each

    @property
    def each_copy(self) -> tuple["Result", ...]:
        return self.copies or (self,)


class Weakening(NamedTuple):
    """How a change loosens the check itself."""

    file: str  # the policy, or else the baseline
    note: str  # which is also the report's first


class Report:
    def __init__(self) -> None:
        self.results: list[Result] = []
        self.unreadable: list[Unreadable] = []
        self.unchecked: list[Unchecked] = []
        self.suppressed: Counter[str] = Counter()
        self.notes: list[str] = []  # whole sentences on how the input was judged
        self.weakening: Weakening | None = None
        self.base = ""  # the revision that `--base` names, as it was given
        self.strict = False  # whether what is unchecked fails the run
        self.files = 0
        self.objects = 0
        self.skipped = 0
        self.fixed = 0  # findings of the baseline that are gone
        self.namespaces: set[str] = set()  # that an audit looked at
        self.snapshot_age: SnapshotAge | None = None  # of several snapshots, the oldest's

    def add_snapshot_age(self, age: "SnapshotAge | None", cluster: str = "") -> None:
        if age and (self.snapshot_age is None or age.age > self.snapshot_age.age):
            self.snapshot_age = age
        self.unchecked[:0] = [entry._replace(cluster=cluster) for entry in Unchecked.if_too_old(age)]

    @property
    def errors(self) -> list[Unreadable | Unchecked]:
        """Holds the entries that make the check incomplete."""
        return [*self.unreadable, *(self.unchecked if self.strict else ())]

    @property
    def findings(self) -> list[Finding]:
        return [result.finding for result in self.results]

    def count(self, severity: str) -> int:
        return sum(result.finding.severity == severity for result in self.results)

    def status(self, fail_on: str) -> int:
        return 2 if self.errors else int(any(fails(finding, fail_on) for finding in self.findings))


def fails(finding: Finding, fail_on: str) -> bool:
    return finding.severity == ERROR or fail_on == WARNING
