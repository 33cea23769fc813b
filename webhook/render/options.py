"""What a caller can choose about reading and rendering."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from webhook.model.versions import Version
from webhook.policy import Policy


class ReadOptions(NamedTuple):
    policy: Policy
    namespace: str = ""  # for a chart that no release installs
    exclude: Sequence[str] = ()
    render: bool = True
    jobs: int = 1
    progress: Callable[[str], None] = lambda _: None
    cluster_version: Callable[[], Version | None] = lambda: None  # called only if there is something to render


def cores() -> int:
    """Counts the cores that this process may use, up to 8. A container may see far more than it is allowed."""
    return min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
