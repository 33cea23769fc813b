"""Lists the files of a chart as Helm would load them, without what Helm must not be given."""

import os
from collections.abc import Collection
from contextlib import suppress

from webhook.manifests.ignoring import IgnoreRules
from webhook.render import archives, limits
from webhook.render.entries import Unchecked
from webhook.render.errors import RenderError
from webhook.render.workspace import Workspace


class ChartFiles:
    """Helm follows every link and loads every file, even those in `.git`, and a template can print any of them.

    `subcharts` has the folders to pass over, since each has a list of its own. Raises RenderError.
    """

    def __init__(self, workspace: Workspace, folder: str, subcharts: Collection[str]) -> None:
        self._workspace, self._subcharts = workspace, subcharts
        self.paths: list[str] = []  # as Helm reaches them, which may be through links
        self.link_targets: set[str] = set()
        self.refused: list[Unchecked] = []
        self.size = self.entries = 0
        self.needs_copy = False  # Helm would find more in the folder than `paths`
        self._ignored = IgnoreRules().with_file(folder, ".helmignore")
        waiting: list[tuple[str, tuple[str, ...]]] = [(folder, (folder,))]
        try:
            while waiting:
                waiting += self._list(*waiting.pop())
                require_within_limits(workspace.shown(folder), self.entries, self.size)
        except OSError as error:
            raise RenderError(f"cannot read {workspace.shown(error.filename or folder)}: {error.strerror}") from None

    def _list(self, folder: str, real_folders: tuple[str, ...]) -> list[tuple[str, tuple[str, ...]]]:
        """Adds the folder's files. Returns each folder in it, with the real folders on the way there."""
        inner = []
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if entry.path not in self._subcharts]
        self.entries += len(entries)
        for entry in entries:
            real = os.path.join(real_folders[-1], entry.name)
            is_plain_file = entry.is_file(follow_symlinks=False)
            if not is_plain_file or entry.name == ".git":
                is_ignored = self._ignored.matches(entry.path, is_folder=os.path.isdir(entry.path))
                if entry.name == ".git" or is_ignored:
                    self.needs_copy = True
                    continue
            if entry.is_symlink():
                real = os.path.realpath(real)
                self.link_targets.add(real)
            if not is_plain_file and (refusal := self._refusal(entry, real, real_folders)):
                self.refused.append(Unchecked.refused(self._workspace.shown(entry.path), refusal))
                self.needs_copy = True
            elif entry.is_dir():
                inner.append((entry.path, (*real_folders, real)))
            else:
                self.paths.append(entry.path)
                self.size += entry.stat().st_size
        return inner

    def _refusal(self, entry: os.DirEntry[str], real: str, real_folders: tuple[str, ...]) -> str:
        if entry.is_dir(follow_symlinks=False):
            return ""
        if refusal := self._workspace.refusal(real):
            return refusal
        if not os.path.exists(real):
            return "it is a broken link"
        is_circle = any(os.path.join(folder, "").startswith(os.path.join(real, "")) for folder in real_folders)
        return "it leads back to a folder that holds it" if is_circle else ""


def require_within_limits(chart: str, files: int, size: int) -> None:
    limits.require_size(f"the chart {chart}", size, limits.INPUT)
    if files > limits.FILES:
        raise limits.exceeded(f"the chart {chart}", f"{limits.FILES:,} files")


def packaged_templates(path: str) -> bytes:
    """Returns the names and the text of a packaged chart's templates, as far as the limits on a chart allow."""
    texts = []
    with suppress(RenderError):  # helm reports it
        for member, contents in archives.members(path, limits.INPUT, is_gzip=True):
            texts += [os.fsencode(member.name), contents] if "/templates/" in member.name else []
    return b"\n".join(texts)
