"""The reason why one render cannot be done. It never fails the others."""

from webhook.model.paths import printable
from webhook.render.entries import FAILED, Cause, Unchecked
from webhook.render.located import LocatedValue

_LONGEST_REASON = 400


class RenderError(Exception):
    """Its reason is shown to users, so it must quote no value that may be a secret."""

    def __init__(self, reason: str, group: Cause = FAILED) -> None:
        super().__init__(reason)
        self.reason, self.group = printable(reason)[:_LONGEST_REASON], group

    def unchecked(self, source: LocatedValue, what: str) -> Unchecked:
        verb = "will not render" if self.group == FAILED else "was not rendered"
        return Unchecked.at(source, f"{what} {verb}: {self.reason}", self.group)
