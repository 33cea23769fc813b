"""Spares a second copy of a repository the planning of the overlays that are the same in both."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

from webhook.render.binding import ClusterApis
from webhook.render.entries import Render
from webhook.render.jobs import JobOutput, RenderJob


class MirroredJob:
    """Answers from the `original`, which reads the same in the first copy. It is planned itself only if it is run.

    `root` is where the second copy has the first one's paths.
    """

    def __init__(self, original: RenderJob, root: str, render: Render, plan: Callable[[Render], RenderJob]) -> None:
        self._original, self._root, self._plan = original, root, plan
        self.render, self.namespace = render, original.namespace

    @property
    def sources(self) -> Collection[str]:
        return self._moved(self._original.sources)

    @property
    def reads(self) -> Collection[str]:
        return self._moved(self._original.reads)

    @property
    def claimed_by(self) -> Sequence[Sequence[str]]:
        return self._original.claimed_by

    def texts(self) -> Iterator[str]:
        return self._original.texts()

    def copy(self, render: Render) -> "MirroredJob":
        return MirroredJob(self._original, self._root, render, self._plan)

    def render_for(self, cluster: ClusterApis) -> None:
        self._own.render_for(cluster)

    def assumed_output(self) -> JobOutput:
        output = self._original.assumed_output()
        paths = (output.covered, output.charts, output.templates, output.data_files)
        covered, charts, templates, data_files = map(self._moved, paths)
        return output._replace(covered=covered, charts=charts, templates=templates, data_files=data_files)

    def run(self) -> JobOutput:
        return self._own.run()

    @cached_property
    def _own(self) -> RenderJob:
        return self._plan(self.render)

    def _moved(self, paths: Collection[str]) -> set[str]:
        return {self._root + path for path in paths}
