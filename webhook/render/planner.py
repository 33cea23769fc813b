"""Decides what to render, and in which order.

A base is judged through the overlays that use it, and an overlay through the Flux Kustomization that applies it, since
only there does it have its namespace, patches and variables. So the order is from the outside in:

1. Each chart with its default values.
2. Each overlay or release that no other takes in. Releases in the output are rendered in their turn. What is still
   left after that, such as the base of an overlay that failed, is taken next, until nothing is.
3. Each chart with the values files beside it that no release has named. Charts that give releases come first, since
   those may name more of the files. Last come the subcharts that never came out.

Files that no render has covered are then read as they are.

A render that is bound for several clusters is run for each. One that no other render depends on may be deferred: it
covers its files as if it had been run, and `run_deferred` can still run it.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple

from webhook.manifests.boundary import KUSTOMIZATION_FILES, folders_up
from webhook.manifests.files import is_manifest_name
from webhook.model.kinds import group_kind
from webhook.model.paths import dig, mapping
from webhook.model.resources import RESOURCES
from webhook.render import limits, strays, variables
from webhook.render.binding import UNBOUND, narrowed
from webhook.render.entries import TOO_LARGE, InputEntry, Manifest, Render, Unchecked, bound_for
from webhook.render.errors import RenderError
from webhook.render.gitops import argo, flux, helmfile
from webhook.render.gitops.plan import ReleasePlan
from webhook.render.gitops.repository import Repository
from webhook.render.helm.chart import ChartLoader
from webhook.render.helm.choice import Charts
from webhook.render.jobs import JobOutput, RenderJob
from webhook.render.kustomize.fields import kustomization_file
from webhook.render.kustomize.job import KustomizeJob
from webhook.render.located import Position, placed
from webhook.render.mirrored import MirroredJob
from webhook.render.plain import is_helmfile, is_release, read_objects
from webhook.render.planned import PlannedRender
from webhook.render.remote.relocation import Relocator
from webhook.render.workspace import Workspace

_PLANNERS: dict[str, Callable[[ReleasePlan], None]] = {
    "HelmRelease": flux.helm_release,
    "Kustomization": flux.kustomization,
    "Application": argo.application,
    "ApplicationSet": argo.application_set,
    helmfile.KIND: helmfile.release,
}
_IN_ARGO_CD = ("Application", "ApplicationSet")
_API_OF_RELEASES = re.compile(r"toolkit\.fluxcd\.io/v|source\.extensions\.fluxcd\.io/v").search


class _Task(NamedTuple):
    """A job for one cluster."""

    job: RenderJob
    plan: ReleasePlan | None
    planned: PlannedRender


class _EntryPoint(NamedTuple):
    """An overlay or a release that is rendered unless another render covers its file."""

    file: str
    reach: Collection[str]
    start: RenderJob | Manifest


class Planner:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._loader = ChartLoader(workspace)
        self._charts = Charts(self._loader)
        self._others = [path for path in workspace.found if path not in self._charts.own_files]
        self._repository = Repository(self._loader, map(workspace.shown, filter(is_manifest_name, self._others)))
        self._covered = set(self._charts.own_files)
        self._data_files: set[str] = set()
        self._waiting: list[Manifest] = []  # releases
        self._seen_plans: set[tuple[str, str]] = set()
        self._offspring: Counter[Manifest] = Counter()  # how many releases have come of each outermost one
        self._config_maps: list[Manifest] = []  # those that were rendered and may hold placement
        self._gaps: list[InputEntry] = []
        self._done = 0
        self._spelt = cache(self._spell)
        self.used_config_maps: set[str] = set()  # the names of those that give a release its values or variables
        self._deferred: dict[PlannedRender, _Task] = {}
        self._sought_config_maps: set[str] = set()
        self.overlays: dict[str, RenderJob] = {}  # by the kustomization, whether or not another takes it in
        self.planned: list[PlannedRender] = []

    def is_covered(self, file: str) -> bool:
        return self.workspace.real(file) in self._covered

    def is_in_config_map(self, file: str) -> bool:
        return self.workspace.real(file) in self._data_files

    def entries(self, release_files: Sequence[str]) -> Iterator[InputEntry]:
        yield from self._run(self._charts.default_jobs())
        yield from self._helmfiles()
        yield from self._releases()
        candidates = [*self._overlays(), *self._written_releases(release_files)]
        while candidates := [point for point in candidates if point.file not in self._covered]:
            chosen = _outermost(candidates)
            candidates = [point for i, point in enumerate(candidates) if i not in chosen]
            starts = [point.start for point in chosen.values()]
            self._waiting += [start for start in starts if isinstance(start, Manifest)]
            yield from self._releases([start for start in starts if not isinstance(start, Manifest)])
        yield from self._values_files()
        yield from self._releases(self._charts.subchart_jobs())
        yield from self._last_entries()

    def entries_of(self, releases: list[Manifest]) -> Iterator[InputEntry]:
        """Renders releases that `entries` could not know of, such as those that came through a pipe."""
        self._waiting += releases
        yield from self._releases()
        yield from self._last_entries()

    def run_deferred(self, chosen: Iterable[PlannedRender]) -> Iterator[InputEntry]:
        yield from self._run_tasks([self._deferred.pop(planned) for planned in chosen])
        yield from self._releases()
        yield from self._last_entries()

    def _last_entries(self) -> Iterator[InputEntry]:
        """Yields what can be said only when every release has been planned."""
        yield from self._gaps
        yield from self._charts.failures()
        for manifest in self._config_maps:
            if manifest.located.text("metadata", "name") not in self.used_config_maps:
                found = list(strays.in_config_map(manifest))
                if found and not manifest.locate().is_fetched:  # a download's own settings are not ours to edit
                    yield from (bound_for(manifest.cluster, entry) for entry in found)
        self._gaps, self._config_maps = [], []

    def _helmfiles(self) -> Iterator[InputEntry]:
        for path in filter(is_helmfile, self._others):
            for entry in helmfile.releases_in(self.workspace, path, self._covered):
                if isinstance(entry, Manifest):
                    variables.substitute_from_policy(entry, self.workspace.options.policy)
                    self._waiting.append(entry)
                else:
                    yield entry

    def _overlays(self) -> Iterator[_EntryPoint]:
        workspace = self.workspace
        paths = [path for path in self._others if os.path.basename(path) in KUSTOMIZATION_FILES]
        for path, job in zip(paths, workspace.map(self._mirrored_or_new, paths), strict=True):
            if job:
                self.overlays[path] = job
                yield _EntryPoint(path, job.sources, job)
        # A patch means little alone. A hook that is given only the changed files must still see what it does.
        for path in sorted(set(workspace.named).intersection(self._others)):
            for file in filter(None, map(kustomization_file, folders_up(os.path.dirname(path)))):
                if file not in workspace.found and (job := self._overlay(file)) and job.has_patch(path):
                    yield _EntryPoint(path, job.sources, job)
                    break

    def _mirrored_or_new(self, file: str) -> RenderJob | None:
        mirror = self.workspace.options.mirror
        if not mirror or (original := mirror.overlays.get(file.removeprefix(mirror.root))) is None:
            return self._overlay(file)
        render = self.workspace.renumbered(original.render)
        return MirroredJob(original, mirror.root, render, partial(self._staged, file))

    def _overlay(self, file: str) -> KustomizeJob | None:
        workspace, folder = self.workspace, os.path.dirname(file)
        try:
            documents = workspace.documents(file)
        except RenderError as error:
            if error.group == TOO_LARGE:
                self._gaps.append(Unchecked(workspace.shown(file), 0, error.reason, TOO_LARGE))
            return None  # it is read as a plain file, which says what else is wrong
        # People give this name to Flux's Kustomization too.
        if not documents or documents[0].text("apiVersion").partition("/")[0] not in ("", "kustomize.config.k8s.io"):
            return None
        shown = workspace.shown(folder)
        return self._staged(file, workspace.new_render(f"overlay {shown}", workspace.shown(file), shown))

    def _staged(self, file: str, render: Render) -> KustomizeJob:
        job = KustomizeJob(self._loader, render, self.workspace.documents(file)[0])
        job.stage_folder(os.path.dirname(file))
        return job

    def _written_releases(self, files: Sequence[str]) -> Iterator[_EntryPoint]:
        policy = self.workspace.options.policy
        for file in files:
            if (path := os.path.realpath(file)) not in self._covered:
                for release in filter(is_release, read_objects(file, policy)):
                    # This plan tells only what the release takes in. Its chart may be one that an overlay replaces.
                    plan = self._plan(release, is_trial=True)
                    reach = {source for job in plan.jobs for source in job.sources} | plan.values_files
                    yield _EntryPoint(path, reach, release)

    def _values_files(self) -> Iterator[InputEntry]:
        """A chart of Applications may name a values file of another chart, or of its own, as one of several layers."""
        first = [job for job in self._charts.values_jobs(self._covered) if job.release.chart.may_give_releases]
        tasks = self._tasks(first, {})
        outputs = list(self._outputs(tasks))
        releases = [entry for output in outputs for entry in output.entries if isinstance(entry, Manifest)]
        plans = [self._plan(release, is_trial=True) for release in releases if is_release(release)]
        named = {path for plan in plans for path in plan.values_files}
        done = {job.render.via for job in first if job.is_from_policy}
        for task, output in zip(tasks, outputs, strict=True):
            if named.isdisjoint(task.job.sources) or task.job.render.via in done:
                yield from self._finished(task, output)
        yield from self._releases()
        yield from self._releases(
            [job for job in self._charts.values_jobs(self._covered) if job.render.via not in done]
        )

    def _releases(self, jobs: Sequence[RenderJob] = ()) -> Iterator[InputEntry]:
        """Runs the jobs, the waiting releases, and whatever releases come out of those."""
        while jobs or self._waiting:
            yield from self._drop_runaway_releases()
            plans = self.workspace.map(self._plan, [entry for entry in self._waiting if not self._is_repeat(entry)])
            if needed := self._deferred_with_config_maps():
                yield from self._run_tasks(needed)
                continue
            self._waiting = []
            if jobs or not all(plan.waits for plan in plans):
                self._waiting = [plan.release for plan in plans if plan.waits]
                plans = [plan for plan in plans if not plan.waits]
            plans = [plan for plan in plans if self._is_first(plan)]
            for plan in plans:
                self._covered |= plan.values_files
                used = [found for found in plan.referred_objects if found.obj["kind"] == "ConfigMap"]
                self.used_config_maps.update(found.located.text("metadata", "name") for found in used)
                yield from self._entries_of(plan)
            by_job = {job: plan for plan in plans for job in plan.jobs}
            yield from self._run([*jobs, *by_job], by_job)
            jobs = ()

    def _plan(self, release: Manifest, *, is_trial: bool = False) -> ReleasePlan:
        plan = ReleasePlan(release, self._repository, is_trial=is_trial)
        try:
            sources = list(map(_source, self._repository.ancestry(release)))
            if len(sources) > limits.RELEASE_DEPTH:
                raise limits.exceeded("the depth of its releases", str(limits.RELEASE_DEPTH))
            if any(sources[0]) and sources.count(sources[0]) > limits.SELF_APPLICATIONS:
                raise limits.exceeded("how often its source applies itself", str(limits.SELF_APPLICATIONS))
            _PLANNERS[release.obj["kind"]](plan)
        except RenderError as error:
            plan.entries.append(error.unchecked(release.located, plan.subject))
        return plan

    def _drop_runaway_releases(self) -> Iterator[InputEntry]:
        """Releases that each give several more would multiply at every level."""
        outermost = {release: self._repository.ancestry(release)[-1] for release in self._waiting}
        runaway = {top for top in outermost.values() if self._offspring[top] > limits.RELEASES}
        self._waiting = [release for release, top in outermost.items() if top not in runaway]
        error = limits.exceeded("the number of releases that come of it", f"{limits.RELEASES:,}")
        yield from (error.unchecked(top.located, top.title) for top in runaway)

    def _is_repeat(self, release: Manifest) -> bool:
        """Flux's first Kustomization, like an app of apps, applies the folder that it lies in."""
        names = [
            (ancestor.obj["kind"], dig(ancestor.obj, "metadata", "name"), _source(ancestor))
            for ancestor in self._repository.ancestry(release)
        ]
        return names[0] in names[1:]

    def _is_first(self, plan: ReleasePlan) -> bool:
        """Many clusters may apply the very same release."""
        size = len(self._seen_plans)
        self._seen_plans.add((plan.release.cluster, json.dumps(plan.inputs, sort_keys=True)))
        return len(self._seen_plans) > size

    def _entries_of(self, plan: ReleasePlan) -> Iterator[InputEntry]:
        """Yields what can be said of a release without running anything."""
        entries = list(map(Relocator(self.workspace.cache, {}, plan.release.located).moved, plan.entries))
        for cluster in self._clusters_of([map(self.workspace.shown, plan.values_files)], plan) if entries else ():
            planned = self._new_planned("", cluster, [path for job in plan.jobs for path in job.reads], plan)
            yield from (planned.noted(bound_for(cluster, entry)) for entry in entries)

    def _clusters_of(self, claimed_by: Iterable[Iterable[str]], plan: ReleasePlan | None) -> list[str]:
        """Flux applies a release where it runs. Argo CD may well deploy to another cluster than its own."""
        if (binding := self.workspace.options.binding) is None:
            return [UNBOUND]
        claims = [binding.matching(paths) for paths in claimed_by]
        if plan is None:
            return narrowed(claims)
        of_release = [[plan.release.cluster], binding.matching([plan.release.file])]
        is_flux = plan.release.obj["kind"] not in (*_IN_ARGO_CD, helmfile.KIND)
        return narrowed([*of_release, *claims] if is_flux else [*claims, *of_release])

    def _new_planned(
        self,
        via: str,
        cluster: str,
        paths: Collection[str],
        plan: ReleasePlan | None,
        texts: Callable[[], Iterable[str]] = tuple,
    ) -> PlannedRender:
        workspace = self.workspace
        if workspace.options.may_defer is None:  # nobody will ask
            return PlannedRender(via, cluster, frozenset())
        reads = frozenset(read for path in {*paths, *(plan.reads if plan else ())} for read in self._spelt(path))
        asked = json.dumps(plan.inputs, sort_keys=True) if plan else ""
        self.planned.append(planned := PlannedRender(via, cluster, reads, asked, texts))
        return planned

    def _spell(self, path: str) -> set[str]:
        """Returns the files of the repository that a path stands for, from the working folder."""
        workspace = self.workspace
        originals = {*workspace.originals(path), *(() if workspace.is_assembled(path) else [path])}
        return {workspace.relative(original) for original in originals if not workspace.cache.entry_of(original)}

    def _tasks(self, jobs: Sequence[RenderJob], plans: Mapping[RenderJob, ReleasePlan]) -> list[_Task]:
        tasks = []
        for job in jobs:
            plan = plans.get(job)
            for index, cluster in enumerate(self._clusters_of(job.claimed_by, plan)):
                own = job.copy(self.workspace.renumbered(job.render)) if index else job
                tasks.append(_Task(own, plan, self._new_planned(own.render.via, cluster, own.reads, plan, own.texts)))
        return tasks

    def _run(self, jobs: Sequence[RenderJob], plans: Mapping[RenderJob, ReleasePlan] = {}) -> Iterator[InputEntry]:
        may_defer, now = self.workspace.options.may_defer, []
        for task in self._tasks(jobs, plans):
            if may_defer and may_defer(task.planned) and not self._may_bear_on_releases(task.planned):
                task.planned.is_deferred, self._deferred[task.planned] = True, task
                self._cover(task.job, task.job.assumed_output())
            else:
                now.append(task)
        yield from self._run_tasks(now)

    def _may_bear_on_releases(self, planned: PlannedRender) -> bool:
        texts = planned.texts
        if any("argoproj.io/v" in text for text in texts) and any("Application" in text for text in texts):
            return True
        return any(map(_API_OF_RELEASES, texts)) or _may_give_config_map(planned, self._sought_config_maps)

    def _deferred_with_config_maps(self) -> list[_Task]:
        """Takes the deferred renders that may give a ConfigMap which a release has just asked for."""
        names = self._repository.wanted_config_maps - self._sought_config_maps
        self._sought_config_maps |= names
        return [self._deferred.pop(planned) for planned in list(self._deferred) if _may_give_config_map(planned, names)]

    def _run_tasks(self, tasks: Sequence[_Task]) -> Iterator[InputEntry]:
        for task, output in zip(tasks, self._outputs(tasks), strict=True):
            yield from self._finished(task, output)

    def _outputs(self, tasks: Sequence[_Task]) -> Iterator[JobOutput]:
        options = self.workspace.options
        for job, _, planned in tasks:
            planned.is_deferred = False
            if options.binding and planned.cluster:
                job.render_for(options.binding.apis(planned.cluster))
        pool = ThreadPoolExecutor(options.jobs)
        try:
            for task, output in zip(tasks, pool.map(lambda task: task.job.run(), tasks), strict=True):
                self._done += 1
                options.progress(f"rendered {self._done:,}: {task.job.render.via}")
                yield output
        finally:
            pool.shutdown(cancel_futures=True)

    def _cover(self, job: RenderJob, output: JobOutput) -> list[InputEntry]:
        self._covered.update(output.covered)
        self._data_files.update(output.data_files)
        return self._charts.sift(job, output)

    def _finished(self, task: _Task, output: JobOutput) -> Iterator[InputEntry]:
        job, plan, planned = task
        if plan:
            self._repository.parents[job.render.number] = plan.release
        asked_by = plan.release.located if plan else placed(None, Position(job.render.file))
        relocator = Relocator(self.workspace.cache, output.named_by, asked_by)
        for found in map(relocator.moved, self._cover(job, output)):
            if isinstance(entry := bound_for(planned.cluster, found), Manifest):
                try:
                    self._complete(entry, job, plan)
                except RenderError as error:
                    entry = bound_for(planned.cluster, error.unchecked(entry.located, entry.title))
            yield planned.noted(entry)

    def _complete(self, manifest: Manifest, job: RenderJob, plan: ReleasePlan | None) -> None:
        """Gives a rendered object its variables, its render and its namespace, and notes what others need of it."""
        if plan and plan.variables and not _forbids_substitution(manifest):
            variables.substitute(manifest, plan.variables)
        variables.substitute_from_policy(manifest, self.workspace.options.policy)
        if manifest.is_patch:
            return
        manifest.render, manifest.via = job.render, job.render.via
        self._give_namespace(manifest, job.namespace)
        self._repository.remember(manifest)
        if is_release(manifest):
            self._waiting.append(manifest)
            self._offspring[self._repository.ancestry(manifest)[-1]] += 1
        elif strays.may_hold_placement(manifest):
            self._config_maps.append(manifest)

    def _give_namespace(self, manifest: Manifest, namespace: str) -> None:
        kind = self.workspace.options.policy.manifests.kinds.get(group_kind(manifest.obj))
        known = kind or RESOURCES.get(manifest.obj["kind"])
        metadata = mapping(manifest.obj.get("metadata"))
        if namespace and not metadata.get("namespace") and (known is None or known.namespaced):
            metadata["namespace"] = namespace


def _outermost(candidates: list[_EntryPoint]) -> dict[int, _EntryPoint]:
    """Picks, by index, those that no other takes in. Of several that take each other in, the widest is picked."""
    reached_by: dict[str, list[_EntryPoint]] = {}
    for candidate in candidates:
        for file in candidate.reach:
            reached_by.setdefault(file, []).append(candidate)

    def yields_to(point: _EntryPoint, other: _EntryPoint) -> bool:
        return other.file not in point.reach or len(other.reach) > len(point.reach)

    chosen = {
        i: point
        for i, point in enumerate(candidates)
        if not any(yields_to(point, other) for other in reached_by.get(point.file, ()) if other is not point)
    }
    return chosen or dict([max(enumerate(candidates), key=lambda pair: len(pair[1].reach))])


def _may_give_config_map(planned: PlannedRender, names: Collection[str]) -> bool:
    texts = [text for text in planned.texts if "ConfigMap" in text or "configmapgenerator" in text] if names else []
    return bool(texts) and any(name in text for text in planned.texts for name in names)


def _source(release: Manifest) -> tuple[object, ...]:
    spec = release.obj.get("spec")
    return dig(spec, "path"), dig(spec, "source", "path"), dig(spec, "chart", "spec", "chart")


def _forbids_substitution(manifest: Manifest) -> bool:
    key = "kustomize.toolkit.fluxcd.io/substitute"
    return "disabled" in (dig(manifest.obj, "metadata", part, key) for part in ("labels", "annotations"))
