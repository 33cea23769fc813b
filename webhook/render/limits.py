"""The limits of one render. Each is far above real use, and docs/rendering.md lists them."""

import time

from webhook import signals
from webhook.render.entries import TOO_LARGE
from webhook.render.errors import RenderError

MIB = 1 << 20
MEMORY = 2048 * MIB  # of one run of a program
OUTPUT = 64 * MIB  # of one run of a program
INPUT = 100 * MIB  # of a chart with its subcharts, as in Helm, or of all that a kustomization names
PARSED_FILE = 8 * MIB  # of a values file, a patch or a kustomization
FILES = 50_000  # of a chart or a download
INCLUSIONS = 1_000  # subcharts or kustomizations, each counted as often as it is included
DEPTH = 50  # of subcharts or kustomizations inside one another
RELEASES = 2_500  # that come of one release, at any depth
RELEASE_DEPTH = 10
SELF_APPLICATIONS = 3  # of one source, in a chain of releases
DOWNLOAD = 1024 * MIB  # of a Git repository, packed or unpacked
DOWNLOAD_SECONDS = 300
DOWNLOADS = 2_500  # in one run of `berth fetch`


def exceeded(what: str, limit: str) -> RenderError:
    return RenderError(f"{what} is over the limit of {limit}", TOO_LARGE)


def require_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise exceeded(what, f"{limit // MIB:,} MiB")


class TimeLimit:
    """The time that one render has. It runs only inside `with`, since a render is planned long before it is run."""

    def __init__(self, seconds: float, advice: str = "; see the policy's render.timeoutSeconds") -> None:
        self.seconds, self._advice = seconds, advice
        self._left, self._end = seconds, 0.0

    def __enter__(self) -> "TimeLimit":
        self._end = time.monotonic() + self._left
        return self

    def __exit__(self, *_: object) -> None:
        self._left = self.left()

    def left(self) -> float:
        return self._end - time.monotonic()

    def check(self, what: str) -> None:
        """Raises RenderError once the time is used up. `what` names the work that is under way."""
        signals.raise_if_stopping()
        if self.left() <= 0:
            raise RenderError(f"{what} took more than {self.seconds} s{self._advice}")
