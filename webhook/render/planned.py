"""What is known of a render before it is run, so that `berth check --base` can tell whether it must be."""

from collections.abc import Callable, Iterable
from functools import cached_property

from webhook.manifests.reader import Unreadable
from webhook.render.entries import InputEntry, Unchecked


class PlannedRender:
    """It also stands for what planning a release has to say by itself, which takes no program to find out.

    Two with equal keys give the same output if the files that they read are the same, even in two copies of a
    repository. A path in `reads` is from the working folder. It may be missing, and a folder stands for all in it.
    """

    def __init__(
        self, via: str, cluster: str, reads: frozenset[str], asked: str = "", texts: Callable[[], Iterable[str]] = tuple
    ) -> None:
        """`asked` has the release that asks for it, and the objects that this refers to."""
        self.key = via, cluster, reads, asked
        self.via, self.cluster, self.reads, self._texts = via, cluster, reads, texts
        self.is_deferred = False
        self.gaps: set[Unchecked | Unreadable] = set()

    @cached_property
    def texts(self) -> list[str]:
        """Holds what its objects are made from: manifests, patches, templates and values."""
        return list(self._texts())

    def noted(self, entry: InputEntry) -> InputEntry:
        if isinstance(entry, Unchecked | Unreadable):
            self.gaps.add(entry)
        return entry
