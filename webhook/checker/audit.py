"""The checker over what a cluster stores: each fault once, on the object that a person would edit."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from webhook import engine
from webhook.checker.locating import Subject
from webhook.checker.results import Report, Result
from webhook.checker.scan import Scan
from webhook.forecast import state_of
from webhook.manifests.reader import Document, FileEntry
from webhook.manifests.source import Duplicate
from webhook.model.cluster import Cluster, key_of
from webhook.model.findings import Problem
from webhook.model.kinds import BUILTIN, POD, POD_SPEC, VOLUME, Kind, group_kind, qualified
from webhook.model.labels import LEGACY_AFFINITY
from webhook.model.owners import controller_of
from webhook.model.paths import Obj, Path, dig, mapping, sequence, text
from webhook.policy import Policy
from webhook.render.entries import Manifest
from webhook.rules.catalog import FORECAST_RULES
from webhook.rules.checks import budgets
from webhook.rules.checks.forecasts import UNSCHEDULABLE
from webhook.rules.checks.running_pods import PLACEMENT_NO_LONGER_HOLDS
from webhook.rules.rule import IN_AUDIT, POD_TERMS

_Id = tuple[str, str, str, str]  # group, kind, namespace, name
_COPIES = {("", "Pod"), ("apps", "ReplicaSet"), ("batch", "Job")}  # an owner stamps these out from one template


class _NoFile:
    text = ""
    first_line = 0

    def line(self, path: Path) -> int:
        return 0

    def duplicates(self) -> Sequence[Duplicate]:
        return ()


def live_documents(objects: Iterable[Obj]) -> Iterator[Document]:
    return (Document(obj, "", _NoFile()) for obj in objects)


def audit(entries: Iterable[FileEntry], cluster: Cluster, policy: Policy, progress: Callable[[str], None]) -> Report:
    scan = _Audit(policy, "default", cluster)
    for entry in entries:
        scan.add((entry,))
        if scan.report.objects % 500 == 0:
            progress(f"checked {scan.report.objects:,} objects")
    if not scan.has_read_budgets:  # a file has them among its entries, with their lines
        stored = cluster.objects(budgets.TYPE[1]).values()
        scan.add(live_documents(obj for obj in stored if key_of(obj)[0] in scan.report.namespaces))
    report = scan.finish(progress)
    report.results = list(scan.without_repeated_placement(report.results))
    return report


class _Audit(Scan):
    _stage = IN_AUDIT

    def __init__(self, policy: Policy, namespace: str, cluster: Cluster) -> None:
        super().__init__(policy, namespace, cluster)
        self._owners: dict[_Id, _Id] = {}
        self._pods: set[str] = set()
        self.has_read_budgets = False
        self._of_running_pods: dict[tuple[str, str, str], list[tuple[str, Problem]]] = {}
        for rule in engine.rules_on(policy, IN_AUDIT):
            for key, problem in rule.on_running_pods(state_of(cluster, policy)) if rule.on_running_pods else ():
                self._of_running_pods.setdefault(key, []).append((rule.name, problem))

    def without_repeated_placement(self, results: list[Result]) -> Iterator[Result]:
        """Keeps one `placement-no-longer-holds` for a workload, and none that `unschedulable` has told already."""
        told = {(_id_of(result), _role(result)) for result in results if result.finding.rule == UNSCHEDULABLE.name}
        kept: set[_Id] = set()
        for result in results:
            if result.finding.rule == PLACEMENT_NO_LONGER_HOLDS.name:
                own = _id_of(result)
                if own in kept or any((owner, _role(result)) in told for owner in (own, *self._ancestors(own))):
                    continue
                kept.add(own)
            yield result

    def _object(self, manifest: Manifest) -> None:
        self.has_read_budgets = self.has_read_budgets or group_kind(manifest.obj) == budgets.TYPE
        super()._object(manifest)

    def _holder(self, subject: Subject, kind: Kind) -> None:
        obj = subject.manifest.obj
        self.report.namespaces.add(subject.namespace)
        if self._of_running_pods and kind.builtin:
            self._judge(subject, self._of_running_pods.get((subject.namespace, kind.kind, subject.names[2]), ()))
        if owner := _owner(obj, subject.namespace):
            if kind is POD and (_is_history(obj) or self._is_repeat(obj, owner)):
                return
            self._owners[kind.group, kind.kind, subject.namespace, text(dig(obj, "metadata", "name"))] = owner
            if kind.builtin and _is_history(obj):
                return
        super()._holder(subject, kind)

    def _is_repeat(self, pod: Obj, owner: _Id) -> bool:
        """Most of a cluster is pods that say just what a sibling has said."""
        spec, metadata = mapping(pod.get("spec")), pod["metadata"]
        said = *map(spec.get, POD_SPEC), metadata.get("labels"), dig(metadata, "annotations", LEGACY_AFFINITY)
        size = len(self._pods)
        self._pods.add(repr((owner, said)))
        return len(self._pods) == size

    def _is_stored(self, obj: Obj) -> bool:
        return True

    def _keep(self, subject: Subject) -> None:
        """The cluster has the rest already, and a pod that is on a node needs no place."""
        obj = subject.manifest.obj
        owner = _owner(obj, subject.namespace)
        kind = subject.kind
        if kind is None or kind is VOLUME or not kind.runs_pods:
            return
        if not kind.builtin and self._cluster is not None:
            self._cluster.put(qualified(kind), obj)
        if not (owner and owner[:2] in BUILTIN) and not dig(obj, "spec", "nodeName"):
            super()._keep(subject)

    def _placed_together(self) -> Iterable[list[list[Manifest]]]:
        """What an operator has made is judged apart from its resource, since it may hold more than berth foresees."""
        for builtin in (True, False):
            yield [[manifest for manifest in self._to_place if (group_kind(manifest.obj) in BUILTIN) == builtin]]

    def _repeated_keys(self, subject: Subject) -> None:
        """A stored object has none."""

    def _reportable(self, results: list[Result]) -> Iterator[Result]:
        found = {(_id_of(result), *_fault(result)) for result in results}
        unplaced = {_id_of(result) for result in results if result.finding.rule in FORECAST_RULES}
        first: dict[tuple[_Id, str, str], _Id] = {}
        for result in results:
            own = _id_of(result)
            ancestors = self._ancestors(own)
            if any((ancestor, *_fault(result)) in found for ancestor in ancestors):
                continue
            if result.finding.rule in FORECAST_RULES and not unplaced.isdisjoint(ancestors):
                continue
            # A fault that no owner shows, perhaps put in by a webhook, is reported on the first of the copies.
            if (
                not ancestors
                or own[:2] not in _COPIES
                or first.setdefault((ancestors[-1], *_fault(result)), own) == own
            ):
                yield result

    def _ancestors(self, own: _Id) -> list[_Id]:
        chain = [own]
        while (owner := self._owners.get(chain[-1])) is not None:
            if owner in chain:  # owners in a circle excuse nobody
                return []
            chain.append(owner)
        return chain[1:]


def _owner(obj: Obj, namespace: str) -> _Id | None:
    owner = controller_of(obj.get("metadata"))
    if owner is None or owner.kind == "Node":  # a static pod's node is not where it is defined
        return None
    return owner.group, owner.kind, namespace, owner.name


def _is_history(obj: Obj) -> bool:
    """An old revision, or a run that is over."""
    if obj["kind"] == "ReplicaSet":
        return bool(dig(obj, "spec", "replicas") == 0)
    conditions = sequence(dig(obj, "status", "conditions"))
    ended = any(dig(c, "type") in ("Complete", "Failed") and dig(c, "status") == "True" for c in conditions)
    return ended or dig(obj, "status", "phase") in ("Succeeded", "Failed")


def _id_of(result: Result) -> _Id:
    finding = result.finding
    return result.api_version.rpartition("/")[0], finding.kind, finding.namespace, finding.name


def _role(result: Result) -> str:
    """Returns the part of a pod's placement that a finding is about. A nodeSelector counts as node affinity."""
    steps = result.finding.field.replace("nodeSelector.", "nodeAffinity.").split(".")
    return next((step for step in steps if step in ("nodeAffinity", *POD_TERMS)), "")


def _fault(result: Result) -> tuple[str, str]:
    return result.finding.rule, result.finding.message
