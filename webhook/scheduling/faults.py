"""What ends a forecast early."""

from webhook.model.paths import Path


class Refused(Exception):
    """The API server would refuse the object or its pods, so there is nothing to place."""

    def __init__(self, path: Path, message: str, *, ruled: bool = False) -> None:
        super().__init__(message)
        self.path, self.message = path, message
        self.ruled = ruled  # an `*-invalid` rule reports it too


class OutOfTime(Exception):
    """The caller's time budget is spent."""
