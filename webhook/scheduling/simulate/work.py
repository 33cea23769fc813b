"""Defines the budget of optional work, and how sure an answer is once that is spent.

The likely answer is always worked out. Trying other orders and trying fixes are optional. They are paid for in steps,
and not in time, so that a report is the same on every machine. A step is about one attempt to schedule a pod.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from webhook.scheduling.simulate.choices import Choices, RandomChoices

STEPS = 20_000  # One report gets so many for other orders, and as many again for its reasons and fixes.
ADMISSION_STEPS = 300  # for one review
_TRIAL_STEPS = 1_000  # for the other orders of one fix
_LEAST_ORDERS, _MOST_ORDERS = 2, 40


class Certainty(StrEnum):
    """Says how sure an answer is. The members go from the surest down."""

    PROVEN = "proven"  # it holds whatever order Kubernetes chooses
    SAMPLED = "sampled"  # it is the likely answer, and other orders were tried
    UNEXAMINED = "unexamined"  # it is the likely answer, and no other order was tried


def least_sure(*certainties: Certainty) -> Certainty:
    return max(certainties, key=list(Certainty).index, default=Certainty.PROVEN)


class Work:
    """Holds the steps that some questions share.

    Each may use its equal part, or go beyond that to try two other orders while any steps are left.
    """

    def __init__(self, steps: int = STEPS, questions: int = 1) -> None:
        self.left, self.part = steps, steps // max(1, questions)

    def spend(self, steps: int) -> None:
        self.left -= steps

    def affords(self, steps: int) -> bool:
        return steps <= self.left


class OtherOrders:
    """Yields the Choices for each further play of a scenario whose likely play took `steps`, as far as work allows."""

    def __init__(self, work: Work, steps: int, *, had_choices: bool = True) -> None:
        self._work, self._steps, self._had_choices = work, max(1, steps), had_choices
        self.tried = 0

    def __iter__(self) -> Iterator[Choices]:
        if not self._had_choices or not self._work.affords(_LEAST_ORDERS * self._steps):
            return
        for seed in range(max(_LEAST_ORDERS, min(_MOST_ORDERS, self._work.part // self._steps))):
            if seed >= _LEAST_ORDERS and not self._work.affords(self._steps):
                return
            choices, self.tried = RandomChoices(seed), seed + 1
            try:
                yield choices
            finally:
                self._work.spend(choices.steps)

    @property
    def certainty(self) -> Certainty:
        if not self._had_choices:
            return Certainty.PROVEN
        return Certainty.SAMPLED if self.tried else Certainty.UNEXAMINED


class Ask(NamedTuple):
    """Says what a caller will report, so that nothing else is worked out."""

    work: Work
    risks: bool = True  # Find whether another order could end worse than the likely one.
    # Find the exact victims, the nodes that pods are likely to get, and the nodes that a fix would add.
    details: bool = True

    def for_a_fix(self) -> "Ask":
        """Returns what to ask when a fix is tried.

        A fix must hold in other orders too, whatever is asked of the workload.
        """
        return self._replace(work=Work(_TRIAL_STEPS), risks=True) if self.details else self
