"""Defines what ends a forecast early, or leaves it open."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from webhook.model.paths import Obj, Path


class Suggestion(NamedTuple):
    """Suggests what might get a pod admitted: a field to set, or to remove with None, or an object to create."""

    says: str
    path: Path = ()
    value: Any = None
    put: Obj | None = None


class Refused(Exception):
    """The API server would refuse the object or its pods, so there is nothing to place."""

    def __init__(
        self,
        path: Path,
        message: str,
        *,
        ruled: bool = False,
        quota: bool = False,
        suggestions: Sequence[Suggestion] = (),
    ) -> None:
        super().__init__(message)
        self.path, self.message, self.suggestions = path, message, suggestions
        self.ruled = ruled  # an `*-invalid` rule reports it too
        self.quota = quota  # it is a ResourceQuota that refuses

    def under(self, parent: Path) -> "Refused":
        self.path = (*parent, *self.path)
        return self


class OutOfTime(Exception):
    """The caller's time budget is spent."""


class Uncertainty(NamedTuple):
    """Describes something that may decide a verdict and cannot be judged. It always rules out `fits`."""

    path: Path
    message: str
    total: bool = False  # it may also lift a constraint, so that not even `never` can be proven


class StaleState(RuntimeError):
    """A ClusterState was used after the index below it had changed. That is a fault in berth."""
