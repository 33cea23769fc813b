"""Works out how old a snapshot is. The caller reads the clock."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from webhook.model.cluster import Cluster
from webhook.model.paths import Obj, count, printable


class SnapshotAge(NamedTuple):
    source: str  # the paths that the snapshot was read from
    time: str
    is_lower_bound: bool  # the time is only its newest timestamp, so it may be younger
    age: timedelta
    max_days: int

    @property
    def is_too_old(self) -> bool:
        return self.age > timedelta(days=self.max_days)

    @property
    def sentence(self) -> str:
        if self.is_lower_bound:
            return printable(f"The snapshot's newest timestamp is {self.time}, so it is at most {self._amount} old.")
        return printable(f"The snapshot was taken at {self.time}, {self._amount} ago.")

    @property
    def why_unchecked(self) -> str:
        age = f"may be up to {self._amount}" if self.is_lower_bound else f"is {self._amount}"
        limit = f"scheduling.maxSnapshotAgeDays is {self.max_days:,}"
        return f"the snapshot {age} old, and {limit}, so the cluster may have changed; take a new one"

    @property
    def _amount(self) -> str:
        minutes = int(self.age.total_seconds()) // 60
        if minutes < 120:
            return count(minutes, "minute")
        return count(minutes // 60, "hour") if self.age.days < 2 else count(self.age.days, "day")


def age_of(cluster: Cluster, source: str, now: datetime, max_days: int) -> SnapshotAge | None:
    """Returns None for a snapshot that holds no time at all, such as one that was written by hand."""
    if (taken := parse_time(cluster.read_at)) is None:
        return None
    age = max(now - taken, timedelta())  # two machines' clocks may differ
    return SnapshotAge(source, cluster.read_at, cluster.read_at_is_lower_bound, age, max_days)


def age_notes(age: SnapshotAge | None) -> list[str]:
    """Returns the age for a report that has no list of what is unchecked, only notes."""
    if age is None:
        return []
    return [age.sentence, *[printable(f"Not checked: {age.source}: {age.why_unchecked}")] * age.is_too_old]


def age_json(age: SnapshotAge | None) -> Obj | None:
    """Returns the value of `snapshot` in every JSON report."""
    if age is None:
        return None
    return {"time": age.time, "timeIsLowerBound": age.is_lower_bound, "ageDays": age.age.days, "tooOld": age.is_too_old}


def parse_time(written: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(written)
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
