"""What the planner runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from webhook.manifests.reader import Document, Unreadable, objects_in
from webhook.manifests.yaml_stream import split
from webhook.model.kinds import group_kind
from webhook.model.paths import Obj, mapping
from webhook.render.binding import ClusterApis
from webhook.render.entries import InputEntry, Render
from webhook.render.errors import RenderError
from webhook.render.limits import TimeLimit
from webhook.render.located import LocatedValue

_SECRET, _DEFINITION = ("", "Secret"), ("apiextensions.k8s.io", "CustomResourceDefinition")


class JobOutput(NamedTuple):
    entries: list[InputEntry]
    succeeded: bool = False
    covered: Collection[str] = ()  # the files that need no reading on their own any more
    charts: Collection[str] = ()  # the folders of the charts that were rendered
    templates: Collection[str] = ()  # the templates that gave an object
    named_by: Mapping[str, LocatedValue] = {}  # for each entry of the cache that it used, what names that entry
    data_files: Collection[str] = ()  # whose placement is judged in the ConfigMap that they came out in


class RenderJob(Protocol):
    """One render. It is planned in the main thread, and run in another."""

    render: Render
    namespace: str  # for the objects that name none

    @property
    def sources(self) -> Collection[str]:
        """Holds the manifests, patches and values files that it takes in, and that need no render of their own."""

    @property
    def reads(self) -> Collection[str]:
        """Holds every path that its output depends on, even a missing one. A folder stands for all that is in it."""

    @property
    def claimed_by(self) -> Sequence[Sequence[str]]:
        """Holds the paths by which a cluster can claim it, in lists, the most telling first."""

    def texts(self) -> Iterator[str]:
        """Yields what its objects are made from."""

    def copy(self, render: Render) -> "RenderJob":
        """Makes the same job again, to be run for another cluster."""

    def render_for(self, cluster: ClusterApis) -> None: ...

    def assumed_output(self) -> JobOutput:
        """Returns what it would cover if it were run and succeeded, with no entries."""

    def run(self) -> JobOutput: ...


def objects_of(output: str, time_limit: TimeLimit) -> Iterator[Document]:
    """Yields the objects in what a program printed. A Secret comes with its keys and without its values."""
    for line, text in split(output):
        time_limit.check("reading the output")
        for entry in objects_in(text, "", line):
            if isinstance(entry, Unreadable):
                raise RenderError(f"its output is {entry.message}")
            if isinstance(entry, Document):
                if group_kind(entry.obj) == _SECRET:
                    for part in {"data", "stringData"} & entry.obj.keys():
                        entry.obj[part] = dict.fromkeys(mapping(entry.obj[part]), "")
                yield entry


def is_checked(obj: Obj) -> bool:
    """Says whether a rendered object is handed on. Secrets and CRDs hold no placement, and CRDs are large."""
    return group_kind(obj) not in (_SECRET, _DEFINITION)
