"""Runs the rules over a stream of objects. Only findings and a short record of each object are kept."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from webhook import engine
from webhook.checker import across, namespaces, own_labels, repeats, unknown_schemas
from webhook.checker.locating import Subject, is_about_key, names_of, place_from, place_of, result_at
from webhook.checker.namespaces import WrittenNamespaces
from webhook.checker.results import IGNORED, Report, Result
from webhook.manifests import files
from webhook.manifests.reader import Document, Skipped, Unreadable
from webhook.model import findings
from webhook.model.findings import ERROR, OFF, WARNING, Problem
from webhook.model.kinds import Kind, group_kind, is_stored
from webhook.model.paths import Obj
from webhook.model.revisions import REVISION, misspelt_key
from webhook.model.sites import find_sites
from webhook.model.spelling import meant_type
from webhook.policy import Policy
from webhook.render import fragments, variables
from webhook.render.entries import NOT_PLACED, InputEntry, Manifest, Overwritten, Unchecked, Values
from webhook.render.plain import is_release
from webhook.rules import by_shape, repeated_keys
from webhook.rules.catalog import RULES, SYNTAX_RULES
from webhook.rules.checks import misplaced, own_pods
from webhook.rules.checks.anti_affinity import ALL_NAMESPACES
from webhook.rules.rule import IN_CHECK, ObjectInCluster

if TYPE_CHECKING:
    from webhook.model.cluster import Cluster


class Scan:
    """`namespace` is for objects that name none. With a cluster, workloads are kept and placed at the end.

    `order` is where the numbers of its objects start, for a scan that another will absorb. It shares the labels of
    namespaces and nodes with the scan that it is `beside`, since any part of a repository may set them.
    """

    _stage = IN_CHECK
    edited: Collection[Manifest] = ()  # where room is short, these are the ones to go without

    def __init__(
        self,
        policy: Policy,
        namespace: str = "",
        cluster: "Cluster | None" = None,
        *,
        exclude: Sequence[str] = (),
        order: int = 0,
        beside: "Scan | None" = None,
    ) -> None:
        self.report = Report()
        self._policy, self._namespace, self._cluster, self._exclude = policy, namespace, cluster, exclude
        self._kinds: dict[tuple[str, str], Kind | None] = dict(policy.manifests.kinds)
        self._order = order
        self._results: list[Result] = []
        self._across = across.Across(self._stage)
        self._namespaces: WrittenNamespaces = beside._namespaces if beside else WrittenNamespaces()
        self._node_labels: set[str] = beside._node_labels if beside else set()  # the keys that the input gives to nodes
        self._deleted: list[Manifest] = []
        self._to_place: dict[Manifest, Subject] = {}
        self._placed_kinds: frozenset[tuple[str, str]] = frozenset()
        if cluster is not None:
            from webhook.forecast import placed_kinds

            self._placed_kinds = placed_kinds(policy)

    def add(self, entries: Iterable[InputEntry | Document]) -> None:
        for entry in entries:
            if isinstance(entry, Manifest | Document):
                self.report.objects += 1
                self._object(entry if isinstance(entry, Manifest) else Manifest.of(entry))
            elif isinstance(entry, Values):
                self._values(entry)
            elif isinstance(entry, Skipped):
                self.report.skipped += 1
            elif isinstance(entry, Unreadable):
                self.report.unreadable.append(entry)
            else:
                self.report.unchecked.append(entry)

    def add_deleted(self, manifests: Iterable[Manifest]) -> None:
        """Takes objects that a change removes from the input, which may harm what runs."""
        self._deleted += manifests

    def absorb(self, later: "Scan") -> None:
        """Takes over what another process found in the files that come next. It had no cluster."""
        self._results += later._results
        self._order = later._order
        self._across.absorb(later._across)
        self._namespaces.absorb(later._namespaces)
        self._node_labels |= later._node_labels
        self.report.objects += later.report.objects
        self.report.skipped += later.report.skipped
        self.report.unreadable += later.report.unreadable
        self.report.unchecked += later.report.unchecked

    def __getstate__(self) -> dict[str, object]:
        """Sends only what `absorb` reads from one process to another."""
        sent = ("_results", "_order", "_across", "_namespaces", "_node_labels", "report")
        return {name: vars(self)[name] for name in sent}

    def finish(self, progress: Callable[[str], None] = lambda _: None) -> Report:
        report = self.report
        if self._cluster is not None:
            self._across.add_stored(self._cluster)
            self._place(self._cluster, progress)
        for later, rule, problem in self._across.problems():
            if RULES[rule].mode_in(self._policy) != OFF:  # to find a place may take a render
                place = place_from(later)
                self._results += [result_at(place, found) for found in self._judged(place.names[1], [(rule, problem)])]
        self._results.sort(key=lambda result: (result.order, result.finding.line))
        results = [result for result in self._reportable(self._results) if not self._is_excluded(result.finding.file)]
        results = [result for result in results if not self._is_own_label(result)]
        if self._policy.reads_namespace_labels:
            results = [self._namespaces.exempted(result, self._policy, self._cluster) for result in results]
        for same in repeats.same_mistakes(results):
            if shown := [result for result in same if not self._why_suppressed(result)]:
                report.results.append(repeats.as_one(shown))
            else:
                report.suppressed[self._why_suppressed(same[0])] += 1
        report.unreadable = list(dict.fromkeys(report.unreadable))
        unchecked = [entry for entry in dict.fromkeys(report.unchecked) if not self._is_excluded(entry.file)]
        report.unchecked = [entry for entry in unchecked if not self._is_ignored(entry.file, "")]
        report.suppressed[IGNORED] += len(unchecked) - len(report.unchecked)
        return report

    def _object(self, manifest: Manifest) -> None:
        type_ = group_kind(manifest.obj)
        kind = self._kind(type_)
        subject = self._subject(manifest, kind)
        self._node_labels.update(own_labels.set_by(manifest.obj, type_))
        if kind is not None:
            self._holder(subject, kind)
        elif type_ in self._placed_kinds and not manifest.is_patch:
            self._keep(subject)
        elif type_ == (REVISION.group, REVISION.kind) and self._stage == IN_CHECK and not manifest.is_patch:
            self._revision(subject)
        if type_ == namespaces.TYPE:
            self._namespaces.add(manifest)
        if type_ in across.TYPES:
            self._across.add_object(subject, type_)
        if self._cluster is not None and type_ in engine.types_held_against_cluster(self._stage):
            self._hold_against(self._cluster, subject)
        # A release's values come as Values, with what the planner knows of its chart.
        is_unknown = kind is None and by_shape.may_hold_placement(type_[0])
        is_unknown = is_unknown and (manifest.is_patch or not is_release(manifest))
        if is_unknown:
            self._judge(subject, unknown_schemas.in_custom_resource(manifest.obj, self._policy))
        if manifest.unknown:
            is_placed, paths = type_ in self._placed_kinds, []
            if is_placed or kind is not None or type_ in across.TYPES:
                paths = variables.undecided(manifest, scheduling=is_placed)
            elif is_unknown:
                paths = variables.in_placement(manifest)
            self.report.unchecked += variables.unchecked(manifest, paths)
        self._repeated_keys(subject)

    def _subject(self, manifest: Manifest, kind: Kind | None) -> Subject:
        self._order += 1
        is_namespaced = kind is None or kind.namespaced
        default = self._namespace if is_namespaced else ""
        kind_name, namespace, name = names_of(manifest.obj, default)
        names = kind_name, namespace if is_namespaced else "", name
        return Subject(self._order, manifest, kind, names, default, manifest.render is not None or manifest.is_patch)

    def _kind(self, type_: tuple[str, str]) -> Kind | None:
        """Under an old or mistaken type, such as extensions/v1beta1 or `deployment`, an object must not pass unread."""
        if type_ not in self._kinds:
            known = self._policy.manifests.kinds
            meant = meant_type(type_, known)
            self._kinds[type_] = known[meant] if meant else None
        return self._kinds[type_]

    def _holder(self, subject: Subject, kind: Kind) -> None:
        """Checks an object of a kind that holds placement."""
        manifest, obj = subject.manifest, subject.manifest.obj
        context = engine.Context(namespace=subject.namespace, stored=self._is_stored(obj), stage=self._stage)
        sites = list(find_sites(obj, kind))
        is_whole = context.stored or manifest.render is not None
        fragment = manifest.is_patch or (not is_whole and fragments.is_fragment(obj, kind, sites))
        if fragment:
            fragments.drop_deletions(sites)
        evaluated = engine.evaluate(obj, kind, self._policy, context)
        found = [finding for finding in evaluated if not fragments.excuses(obj, kind, finding, fragment=fragment)]
        for finding in found:
            self._add_result(subject, finding)
        refused = {finding.path[:-1] for finding in found if finding.rule in SYNTAX_RULES and finding.severity == ERROR}
        if written := engine.manifest_problems(obj, kind, sites, self._stage):
            self._judge(subject, written)
        shows_pods = not fragment or fragments.shows_pods(kind, sites)
        for site in sites:
            self._across.add_site(subject, site, is_patch=fragment, shows_pods=shows_pods, refused=refused)
        for overwritten in manifest.overwritten:
            self._overwritten(subject, overwritten)
        is_partial = manifest.is_patch or (fragment and fragments.is_partial(kind, sites))
        if group_kind(obj) in self._placed_kinds and not is_partial:
            self._keep(subject)

    def _revision(self, subject: Subject) -> None:
        """Judges a ControllerRevision as the webhook does. Operators keep data of any shape in one."""
        obj, context = subject.manifest.obj, engine.Context(namespace=subject.namespace, stage=self._stage)
        for finding in engine.evaluate(obj, REVISION, self._policy, context):
            if finding.rule not in SYNTAX_RULES:
                self._add_result(subject, finding)
        self._judge(subject, [(ALL_NAMESPACES.name, problem) for problem in misspelt_key(obj)])

    def _values(self, values: Values) -> None:
        manifest = Manifest(values.located.value, values.located.locator, "")
        manifest.render, manifest.via = values.render, values.render.via if values.render else ""
        manifest.unknown = variables.unknown_in(manifest.obj)
        self._order += 1
        names = values.kind, values.namespace or self._namespace, values.name
        subject = Subject(self._order, manifest, None, names, self._namespace, is_rendered=True)
        self._judge(subject, unknown_schemas.in_values(values, self._policy))
        self.report.unchecked += variables.unchecked(manifest, variables.in_placement(manifest))

    def _overwritten(self, subject: Subject, overwritten: Overwritten) -> None:
        """Reports an overwritten selector in the kustomization, since the selector was right as it was written."""
        path, before, label = overwritten
        where = before.locate()
        problem = (
            own_pods.OVERWRITTEN.name,
            own_pods.overwritten(path, before.value, label.value, f"{where.file}:{where.line}"),
        )
        place = place_of(subject, path, position=label.locate())
        self._results += [result_at(place, found) for found in self._judged(subject.namespace, [problem])]

    def _is_stored(self, obj: Obj) -> bool:
        return is_stored(obj)

    def _keep(self, subject: Subject) -> None:
        self._to_place[subject.manifest] = subject

    def _reportable(self, results: list[Result]) -> Iterable[Result]:
        return results

    def _repeated_keys(self, subject: Subject) -> None:
        obj, duplicates = subject.manifest.obj, subject.manifest.duplicates
        if not duplicates:
            return
        # Where `---` is missing, the second object replaces the first, kind and all.
        earlier = {str(repeat.path[0]): repeat.value for repeat in duplicates if len(repeat.path) == 1}
        kinds = [kind for kind in (subject.kind, self._kind(group_kind({**obj, **earlier}))) if kind]
        for problem in repeated_keys.problems(obj, kinds, duplicates):
            for found in self._judged(subject.namespace, [(misplaced.MISPLACED.name, problem)]):
                self._results.append(result_at(place_of(subject, found.path, key=True), found))

    def _hold_against(self, cluster: "Cluster", subject: Subject) -> None:
        from webhook.forecast import state_of

        if not subject.manifest.is_patch:
            state = state_of(cluster, self._policy)
            held = ObjectInCluster(subject.manifest.obj, subject.namespace or "default", state, self._policy)
            self._judge(subject, engine.problems_in_cluster(held, self._stage))

    def _place(self, cluster: "Cluster", progress: Callable[[str], None]) -> None:
        from webhook.forecast import cluster_problems
        from webhook.render.together import limits_on, with_what_they_scale

        namespace = self._namespace or "default"
        edited = with_what_they_scale(self.edited, self._to_place, namespace)

        def problems(*lists: list[Manifest]) -> Iterator[tuple[Manifest, str, Problem]]:
            def not_known(index: int, title: str, why: str) -> None:
                reason = f"whether {title} will run is not known: {why}"
                self.report.unchecked.append(Unchecked.at(placed[index].located, reason, NOT_PLACED))

            placed = [manifest for group in lists for manifest in group]
            common, *alternatives = ([manifest.obj for manifest in group] for group in lists)
            for index, rule, problem in cluster_problems(
                common,
                cluster,
                self._policy,
                alternatives=alternatives,
                last={index for index, manifest in enumerate(placed) if manifest in edited},
                stage=self._stage,
                namespace=namespace,
                progress=progress,
                not_known=not_known,
            ):
                yield placed[index], rule, problem

        for common, *alternatives in self._placed_together():
            known: dict[tuple[Manifest, str], int] = {}
            for manifest, rule, problem in problems(common, *alternatives):
                known[manifest, rule] = problem.extent.pods
                self._judge(self._to_place[manifest], [(rule, problem)])
            # What is always applied must also be able to run under the quotas of whichever alternative comes with it.
            for name, limits in limits_on(common, alternatives, namespace):
                for manifest, rule, problem in problems([*common, *limits]):
                    if problem.extent.pods > known.get((manifest, rule), -1):
                        known[manifest, rule] = problem.extent.pods
                        message = f"if {name} is applied too, {problem.message}"
                        self._judge(self._to_place[manifest], [(rule, problem._replace(message=message))])
        if self._stage == IN_CHECK:
            self._judge_changes(cluster)

    def _placed_together(self) -> Iterable[list[list[Manifest]]]:
        """Yields what is applied together, followed by the alternatives, of which any one may be applied with it."""
        from webhook.render.together import groups_of

        groups = groups_of(list(self._to_place), self._namespace or "default")
        self.report.notes += groups.notes
        yield [groups.common, *groups.alternatives]
        yield from ([defaults] for defaults in groups.defaults)

    def _judge_changes(self, cluster: "Cluster") -> None:
        """Finds what the input's quotas, classes, nodes and budgets do to the workloads that run."""
        from webhook.forecast import change_problems
        from webhook.render.alternatives import undecided_among

        undecided, namespace = undecided_among(list(self._to_place)), self._namespace or "default"
        decided = [manifest for manifest in self._to_place if manifest not in undecided]
        objects, deleted = ([manifest.obj for manifest in each] for each in (decided, self._deleted))
        for index, rule, problem in change_problems(objects, cluster, self._policy, namespace, deleted):
            if index < len(decided):
                self._judge(self._to_place[decided[index]], [(rule, problem)])
                continue
            subject = self._subject(self._deleted[index - len(decided)], None)
            message = f"this change removes it, and once it is deleted from the cluster, {problem.message}"
            for found in self._judged(subject.namespace, [(rule, problem._replace(message=message))]):
                self._results.append(result_at(place_of(subject, found.path)._replace(line=0, excerpt=""), found))

    def _judge(self, subject: Subject, problems: Iterable[tuple[str, Problem]]) -> None:
        for found in self._judged(subject.namespace, problems):
            self._add_result(subject, found)

    def _judged(self, namespace: str, problems: Iterable[tuple[str, Problem]]) -> list[findings.RuleFinding]:
        return engine.judge(problems, self._policy, engine.Context(namespace=namespace))

    def _add_result(self, subject: Subject, found: findings.RuleFinding) -> None:
        if not (subject.manifest.unknown and variables.is_in(found.value)):
            self._results.append(result_at(place_of(subject, found.path, key=is_about_key(found)), found))

    def _is_own_label(self, result: Result) -> bool:
        """A typo in a pool's own requirement is still reported, on the pool."""
        if result.finding.rule != own_labels.RULE or result.finding.kind in own_labels.POOL_KINDS:
            return False
        nodes = self._cluster.objects("Node").values() if self._cluster else ()
        on_nodes = (result.offender in own_labels.set_by(node, ("", "Node")) for node in nodes)
        return result.offender in self._node_labels or any(on_nodes)

    def _why_suppressed(self, result: Result) -> str:
        finding = result.finding
        if finding.severity not in (ERROR, WARNING):
            return finding.severity
        return IGNORED if any(self._is_ignored(file, finding.rule) for file in (finding.file, result.asked_by)) else ""

    def _is_ignored(self, file: str, rule: str) -> bool:
        return bool(file) and any(
            (not ignore.rules or rule in ignore.rules) and files.is_matched(file, ignore.files)
            for ignore in self._policy.manifests.ignores
        )

    def _is_excluded(self, file: str) -> bool:
        """An overlay may bring in a file that was not to be read."""
        return files.is_matched(file, self._exclude)
