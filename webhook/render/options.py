"""What a caller can choose about reading and rendering."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from webhook.policy import Policy
from webhook.render.binding import Binding
from webhook.render.binding import ClusterApis as ClusterApis

if TYPE_CHECKING:
    from webhook.render.jobs import RenderJob
    from webhook.render.planned import PlannedRender
    from webhook.render.remote.cache import Download


class Mirror(NamedTuple):
    """Tells a second copy of a repository what the first has planned."""

    root: str  # below which the second copy has the first one's paths
    overlays: "Mapping[str, RenderJob]"  # those whose files are the same, by the first copy's kustomization


class ReadOptions(NamedTuple):
    """Paths are from the working folder, so a second copy of a repository is read by changing to it."""

    policy: Policy
    namespace: str = ""  # for a chart that no release installs
    exclude: Sequence[str] = ()
    render: bool = True
    jobs: int = 1
    progress: Callable[[str], None] = lambda _: None
    cluster: Callable[[], ClusterApis] = ClusterApis  # called only if there is something to render
    cache_dir: str | None = None  # None means `berth` under the user's cache folder
    remotes: Collection[str] | None = None  # the URLs of the repository, for a copy that has no .git to tell them
    download: "Download | None" = None  # given only by `berth fetch`
    binding: Binding | None = None  # without one, the policy's `clusters` has no effect
    may_defer: "Callable[[PlannedRender], bool] | None" = None  # chooses renders that are run only on request
    mirror: "Mirror | None" = None


def cores() -> int:
    """Counts the cores that this process may use, up to 8. A container may see far more than it is allowed."""
    return min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
