"""Decides which findings were known before. A baseline and `--base` both ask here what counts as worse."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from webhook.checker.results import Result
from webhook.model.findings import ERROR


class Gravity(NamedTuple):
    severity: str
    pods: int  # that would not run, or would be preempted

    @classmethod
    def of(cls, result: Result) -> "Gravity":
        return cls(result.finding.severity, result.extent.pods)

    def is_worse_than(self, known: "Gravity") -> bool:
        return self.pods > known.pods or (self.severity == ERROR and known.severity != ERROR)


class _Excuse(Protocol):
    def excuses(self, result: Result) -> bool: ...

    @property
    def gravity(self) -> Gravity: ...


_Known = TypeVar("_Known", bound=_Excuse)


def excuse(
    results: Sequence[Result], key: Callable[[Result], Hashable], known: Iterable[tuple[Hashable, _Known]]
) -> tuple[list[Result], list[_Known]]:
    """Returns the results that are left, and what has excused the others. Each of `known` excuses one with its key."""
    waiting: dict[Hashable, list[_Known]] = {}
    # The mildest that will do is taken, so that a graver one is left for a graver result.
    for its_key, entry in sorted(known, key=lambda pair: (pair[1].gravity.severity == ERROR, pair[1].gravity.pods)):
        waiting.setdefault(its_key, []).append(entry)
    left, used = [], []
    for result in results:
        entries = waiting.get(key(result), [])
        index = next((index for index, entry in enumerate(entries) if entry.excuses(result)), None)
        if index is None:
            left.append(result)
        else:
            used.append(entries.pop(index))
    return left, used
