"""Compares what could not be checked on the two sides of a change."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from webhook.checker.results import Report
from webhook.manifests.boundary import ancestors
from webhook.manifests.reader import Unreadable
from webhook.model.paths import count, listed, printable
from webhook.render import entries
from webhook.render.binding import UNBOUND
from webhook.render.entries import InputEntry, Manifest, Render, Unchecked
from webhook.render.planned import PlannedRender

Gap = Unchecked | Unreadable
_FETCH = "berth fetch"  # as the reason of a gap advises it
_ELSEWHERE = entries.REMOTE_CHART, entries.REMOTE_SOURCE
_STOPS_A_RENDER = (
    *_ELSEWHERE,
    entries.FAILED,
    entries.BROKEN,
    entries.TEMPLATE,
    entries.STRAY_VALUES,
    entries.REFUSED,
    entries.TOO_LARGE,
)
_HIDES_WORKLOADS = (*_ELSEWHERE, entries.FAILED, entries.NOT_RENDERED, entries.NOT_RUN, entries.TOO_LARGE)


class Rendered(NamedTuple):
    """One side: what was planned, and what came of that."""

    planned: Sequence[PlannedRender]
    entries: Sequence[InputEntry]

    @property
    def renders(self) -> dict[tuple[str, str], Render]:
        """Holds those that gave an object, by their name and cluster."""
        return {(e.render.via, e.cluster): e.render for e in self.entries if isinstance(e, Manifest) and e.render}


class Gaps:
    """`report` is the new side's, which it edits. `earlier` is that of the base, which is called `name`."""

    def __init__(self, name: str, report: Report, earlier: Report, is_changed: Callable[[str], bool]) -> None:
        self._name, self._report, self._is_changed = name, report, is_changed
        self._earlier: list[Gap] = [*earlier.unchecked, *earlier.unreadable]
        self._known = set(map(cause_of, self._earlier))

    def notes_on_the_base(self) -> Iterator[str]:
        """After a chart's version has been raised, the cache may lack the old one."""
        still = {*map(cause_of, self._report.unchecked), *map(cause_of, self._report.unreadable)}
        if gone := [gap for gap in self._earlier if cause_of(gap) not in still]:
            files = listed(list(dict.fromkeys(gap.file for gap in gone)))
            advice = f" `{_FETCH} --base` downloads what it needs." * any(_FETCH in gap[2] for gap in gone)
            yield f"At {self._name}, {files} could not be checked, so all of it counts as new.{advice}"

    def fail_what_broke(self, old: Rendered, new: Rendered, is_deleted: Callable[[str], bool]) -> None:
        """Makes an input error of each gap that takes the place of a render. What only awaits a download is none."""
        still = new.renders
        gone = {key: render for key, render in old.renders.items() if key not in still}
        lost = {key: render for key, render in gone.items() if os.path.lexists(render.file)}  # and still asked for
        asking = {os.path.normpath(render.file) for render in lost.values()}
        orphaned = {os.path.normpath(render.file) for render in lost.values() if is_deleted(render.folder)}
        own = {gap for planned in new.planned if (planned.via, planned.cluster) in lost for gap in planned.gaps}
        bereft = {gap for p in new.planned if p.gaps and any(map(is_deleted, p.reads)) for gap in p.gaps}
        read_by_lost, read_by_gone = (
            {os.path.abspath(path) for p in old.planned if (p.via, p.cluster) in keys for path in p.reads}
            for keys in (lost, gone)
        )

        def has_broken(gap: Unchecked) -> bool:
            file, above = os.path.normpath(gap.file), list(ancestors(os.path.abspath(gap.file)))
            if cause_of(gap) in self._known:
                return False
            if _FETCH in gap.reason:  # without Git remotes, a folder that is gone seems to lie elsewhere
                return file in orphaned and not self._is_changed(file)
            if gap.group == entries.REMOTE_VALUES:  # berth renders without the file, and the real tool would not
                return gap in bereft
            if gap.group == entries.TEMPLATE and not read_by_gone.isdisjoint(above):  # its Chart.yaml is gone
                return True
            is_read = self._is_changed(file) and not read_by_lost.isdisjoint(above)
            return gap.group in _STOPS_A_RENDER and (gap in own or file in asking or is_read)

        report = self._report
        broken = dict.fromkeys(gap[:3] for gap in report.unchecked if has_broken(gap))
        report.unchecked = [gap for gap in report.unchecked if gap[:3] not in broken]
        since = printable(f"it rendered at {self._name}")
        report.unreadable += [Unreadable(file, line, f"{reason}; {since}") for file, line, reason in broken]

    def keep_touched(
        self,
        planned: Sequence[PlannedRender],
        edited: Collection[PlannedRender],
        is_judged_anew: Callable[[str], bool],
        is_placed_anew: Callable[[str], bool],
    ) -> None:
        """A gap is left out only if the base had it, and the change does not touch it. The tests take a cluster."""
        report, own = self._report, [each for each in planned if each in edited]
        touched = {_in_cluster(gap) for each in own for gap in each.gaps}
        untouched = {_in_cluster(gap) for each in planned for gap in each.gaps} - touched
        reads = {os.path.abspath(path) for each in own for path in each.reads}

        def is_kept(gap: Gap) -> bool:
            cause, path = _in_cluster(gap), os.path.realpath(gap.file)
            if cause_of(gap) not in self._known or cause in touched or any(map(self._is_changed, (gap.file, path))):
                return True
            if isinstance(gap, Unreadable) and not gap.line:  # a program, a path or a permission is missing
                return True
            if isinstance(gap, Unchecked) and gap.group == entries.NOT_PLACED and is_judged_anew(gap.cluster):
                return True
            return cause not in untouched and not reads.isdisjoint(ancestors(path))

        gaps: list[Gap] = [*report.unchecked, *report.unreadable]
        if not (dropped := [gap for gap in gaps if not is_kept(gap)]):
            return
        report.unchecked = list(filter(is_kept, report.unchecked))
        report.unreadable = list(filter(is_kept, report.unreadable))
        what = f"{count(len(dropped), 'thing')} that could not be checked at {self._name} either"
        report.notes.append(printable(f"Not listed, since the change leaves them alone: {what}."))
        unplaced: dict[str, dict[str, None]] = {}
        for gap in dropped:
            if isinstance(gap, Unchecked) and gap.group in _HIDES_WORKLOADS and is_placed_anew(gap.cluster):
                unplaced.setdefault(gap.cluster, {})[gap.file] = None
        for cluster, files in unplaced.items():
            who = f"The cluster {cluster}" if cluster else "The cluster"
            why = "which could not be rendered, and took no room"
            report.notes.append(printable(f"{who} also gets what comes of {listed(list(files))}, {why}."))


def cause_of(gap: Gap) -> tuple[str, str]:
    return gap.file, gap[2]


def _in_cluster(gap: Gap) -> tuple[str, ...]:
    return *cause_of(gap), gap.cluster if isinstance(gap, Unchecked) else UNBOUND
