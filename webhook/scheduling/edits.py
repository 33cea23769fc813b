"""Changes that might mend a reason. None is offered until `fixes` has tried it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from webhook.model import labels
from webhook.model.amounts import format_amount, parse_amount
from webhook.model.paths import Obj, Path, compact, listed, sequence, show, value_at
from webhook.model.selectors import Requirement
from webhook.model.sites import PREFERRED, REQUIRED
from webhook.scheduling.board import Board
from webhook.scheduling.load import PODS
from webhook.scheduling.messages import nearest_miss, spelled
from webhook.scheduling.near_misses import near_miss
from webhook.scheduling.pod import NODE_AFFINITY
from webhook.scheduling.reasons import Reason
from webhook.scheduling.residents import Resident, controller_of
from webhook.scheduling.rollout import Deadlock
from webhook.scheduling.verdict import Outcome
from webhook.scheduling.workload import TEMPLATE_HASH, Workload
from webhook.volumes.topology import TERMS_PATH, terms_of

REMOVE = object()
# How much of the author's intent a change gives up.
TYPO, SETTING, RESIZE, SOFTEN, DISRUPT, DROP = range(6)
_UNITS = {"cpu": 10, "memory": 1000 << 20, "ephemeral-storage": 1000 << 20}


class Edit(NamedTuple):
    cost: int
    says: str
    changes: tuple[tuple[Path, Any], ...] = ()  # to the manifest
    volume: Obj | None = None
    evict: tuple[Resident, ...] = ()
    uncordon: bool = False


def changed(value: Any, path: Path, new: Any) -> Any:
    """A copy with one value set or removed. Mappings on the way are made where they are missing."""
    if not path:
        return new
    step = path[0]
    copy: Any = list(value) if isinstance(step, int) else dict(value if isinstance(value, dict) else {})
    if new is REMOVE and len(path) == 1:
        del copy[step]
    else:
        copy[step] = changed(copy[step] if isinstance(step, int) else copy.get(step), path[1:], new)
    return copy


class _Case(NamedTuple):
    workload: Workload
    outcome: Outcome
    board: Board
    reason: Reason
    subject: Any

    @property
    def written(self) -> Any:
        return value_at(self.workload.obj, self.reason.path)


def edits_for(workload: Workload, outcome: Outcome, board: Board, reason: Reason) -> Iterator[Edit]:
    if reason.check is not None:
        case = _Case(workload, outcome, board, reason, reason.check.subject)
        if reason.kind in _EDITS:
            yield from _EDITS[reason.kind](case)
        if not board.room.empty and reason.only:
            yield from _evictions(case)


def fewer_replicas(workload: Workload, outcome: Outcome) -> Iterator[Edit]:
    if outcome.placeable and workload.kind not in ("Pod", "DaemonSet"):
        says = f"set {workload.count_path[-1]}: {outcome.placeable}"
        yield Edit(RESIZE, says, ((workload.count_path, outcome.placeable),))


def rollout_edits(workload: Workload, stuck: Deadlock) -> Iterator[Edit]:
    path, pod = stuck.limits.path, stuck.board.pod
    limits = (*path, "rollingUpdate")
    if pod.daemon:
        says = "set maxSurge: 0 and maxUnavailable: 1, so that each old pod goes first"
        yield Edit(SETTING, says, ((limits, {"maxSurge": 0, "maxUnavailable": 1}),))
        return
    more = stuck.limits.unavailable + 1
    yield Edit(SETTING, f"set strategy.rollingUpdate.maxUnavailable: {more}", (((*limits, "maxUnavailable"), more),))
    own = [i for i, term in enumerate(pod.terms.anti) if stuck.board.scene.selects(term, pod.group)]
    keys = [(*pod.term_path("podAntiAffinity", i), "matchLabelKeys") for i in own]
    if keys:
        says = f"add matchLabelKeys: [{TEMPLATE_HASH}] to the anti-affinity term, so that old and new pods may meet"
        yield Edit(SOFTEN, says, tuple((at, [*sequence(value_at(workload.obj, at)), TEMPLATE_HASH]) for at in keys))
    yield Edit(DISRUPT, "set strategy: {type: Recreate}, which stops every pod first", ((path, {"type": "Recreate"}),))


def _respelled(board: Board, path: Path, wanted: Requirement) -> Iterator[Edit]:
    miss = near_miss(board.scene.nodes, wanted)
    if miss is None or (instead := miss.instead) is None:
        return
    says = f"select {spelled((instead,))} instead of {spelled((wanted,))}"
    if path[-2] == "nodeSelector":
        yield Edit(TYPO, says, ((path, REMOVE), ((*path[:-1], instead.key), instead.values[0])))
    elif instead.key != wanted.key:
        yield Edit(TYPO, says, (((*path, "key"), instead.key),))
    else:
        yield Edit(TYPO, says, (((*path, "values"), list(instead.values)),))


def _node_label(case: _Case) -> Iterator[Edit]:
    path = case.reason.path
    if path[-1] == "runtimeClassName":
        return
    yield from _respelled(case.board, path, case.subject)
    if path[-2] == "matchExpressions" and len(value_at(case.workload.obj, path[:-1])) == 1:
        path = (*case.board.pod.path, *NODE_AFFINITY)  # an empty term would match nothing
    yield Edit(DROP, f"remove the requirement {spelled((case.subject,))}", ((path, REMOVE),))


def _node_affinity(case: _Case) -> Iterator[Edit]:
    for i, term in enumerate(case.subject[:10]):
        for j, wanted in enumerate(term.expressions if term.parsable else ()):
            yield from _respelled(
                case.board, (*case.reason.path, "nodeSelectorTerms", i, "matchExpressions", j), wanted
            )
    yield Edit(DROP, "remove the required node affinity", ((case.reason.path, REMOVE),))


def _node_name(case: _Case) -> Iterator[Edit]:
    yield Edit(DROP, "remove nodeName, and let the scheduler choose", ((case.reason.path, REMOVE),))


def _cordon(case: _Case) -> Iterator[Edit]:
    nodes = case.board.scene.nodes
    names = listed(nodes.names(nodes.cordoned & case.board.pod.selected), 5)
    yield Edit(SETTING, f"uncordon {names}, if the work there is over", uncordon=True)


def _taint(case: _Case) -> Iterator[Edit]:
    taint, *others = case.subject
    if taint.key.startswith(("node.kubernetes.io/", "node.cloudprovider.", "ToBeDeleted", "karpenter.sh/")):
        return  # the node is unwell or on its way out
    match = {"operator": "Exists"} if others or not taint.value else {"value": taint.value}
    toleration = {"key": taint.key, **match, "effect": taint.effect}
    cost = DROP + 1 if taint.key.startswith("node-role.kubernetes.io/") else SOFTEN
    yield Edit(
        cost, f"add the toleration {compact(toleration)}", ((case.reason.path, [*sequence(case.written), toleration]),)
    )


def _resource(case: _Case) -> Iterator[Edit]:
    (resource, amount), path, pod = case.subject, case.reason.path, case.outcome.pod
    if resource == PODS or path[-3:-2] != ("resources",):
        return
    board, members = Board(case.board.scene, pod, case.outcome.own), case.outcome.members
    free = board.room.free_on(list(board.scene.nodes.each(board.reach())), resource)
    each = 1 if pod.daemon or board.own_keys or pod.load.ports else len(members)
    unit = _UNITS.get(resource, 1000)
    low, high = 0, amount // unit  # the most that leaves room for all, in units
    while low < high:
        middle = (low + high + 1) // 2
        fits = sum(min(each, room // (middle * unit)) for room in free if room > 0) >= len(members)
        low, high = (middle, high) if fits else (low, middle - 1)
    lower = (parse_amount(case.written) or 0) - (amount - low * unit)
    if low and lower > 0 and low * unit < amount:
        sides = [path[-2]] if resource in _UNITS else ["requests", "limits"]  # others cannot be overcommitted
        new = format_amount(resource, lower)
        changes = tuple(((*path[:-2], side, resource), new) for side in sides)
        yield Edit(RESIZE, f"lower {resource} from {case.written} to {new}, if it can run with that", changes)


def _host_port(case: _Case) -> Iterator[Edit]:
    if case.reason.path[-1] == "hostPort":
        yield Edit(DROP, f"remove hostPort {case.subject.number}, and use a Service", ((case.reason.path, REMOVE),))


def _topology_key(case: _Case, key: str) -> Iterator[Edit]:
    miss = near_miss(case.board.scene.nodes, Requirement(key, "Exists"))
    if miss and miss.instead:
        yield Edit(
            TYPO, f"set topologyKey: {miss.instead.key}", (((*case.reason.path, "topologyKey"), miss.instead.key),)
        )


def _pod_term(case: _Case) -> Iterator[Edit]:
    path, term = case.reason.path, case.subject
    yield from _topology_key(case, term.key)
    if case.reason.kind == "anti-affinity" and term.key != labels.HOSTNAME:
        says = f"set topologyKey: {labels.HOSTNAME}, to keep the pods on different nodes only"
        yield Edit(SOFTEN, says, (((*path, "topologyKey"), labels.HOSTNAME),))
    preferred = (*path[:-2], PREFERRED)
    terms = [*sequence(value_at(case.workload.obj, preferred)), {"weight": 100, "podAffinityTerm": case.written}]
    alone = len(value_at(case.workload.obj, path[:-1])) == 1
    says = f"make the {path[-3]} term preferred: move it from {REQUIRED} to {PREFERRED}"
    yield Edit(SOFTEN, says, ((path[:-1] if alone else path, REMOVE), (preferred, terms)))


def _spread(case: _Case) -> Iterator[Edit]:
    skew, path = case.subject, case.reason.path
    yield from _topology_key(case, skew.key)
    settings: list[tuple[int, str, Any]] = []
    if skew.too_few and skew.domains:
        settings.append((SETTING, "minDomains", len(skew.domains)))
    if not skew.spread.honors_taints and skew.eligible & ~case.board.pod.untainted:
        settings.append((SETTING, "nodeTaintsPolicy", "Honor"))
    if not skew.spread.honors_affinity:
        settings.append((SETTING, "nodeAffinityPolicy", "Honor"))
    settings += [(RESIZE, "maxSkew", skew.spread.skew + 1)] if skew.domains else []
    for cost, field, value in settings:
        yield Edit(cost, f"set {field}: {value}", (((*path, field), value),))
    soft = {key: value for key, value in case.written.items() if key != "minDomains"}
    says = "set whenUnsatisfiable: ScheduleAnyway" + (", and remove minDomains" if "minDomains" in case.written else "")
    yield Edit(SOFTEN, says, ((path, {**soft, "whenUnsatisfiable": "ScheduleAnyway"}),))


def _volume_affinity(case: _Case) -> Iterator[Edit]:
    """From a beta key to its GA key is the one change that the API server allows."""
    volume, renamed = case.subject[1], {}
    for i, term in enumerate(terms_of(volume)):
        for j, wanted in enumerate(term.expressions):
            if newer := labels.BETA_TO_GA.get(wanted.key):
                volume, renamed[wanted.key] = (
                    changed(volume, (*TERMS_PATH, i, "matchExpressions", j, "key"), newer),
                    newer,
                )
    if renamed:
        keys = " and ".join(f"{old} to {new}" for old, new in renamed.items())
        yield Edit(
            TYPO, f"in the nodeAffinity of volume {show(volume['metadata']['name'])}, rename {keys}", volume=volume
        )


def _evictions(case: _Case) -> Iterator[Edit]:
    board, room, kind = case.board, case.board.room, case.reason.kind
    hosts = list(board.scene.nodes.each(case.reason.only))
    host, found = hosts[0], list[Resident | None]()
    if kind == "resource":
        resource, amount = case.subject
        host = nearest_miss(board, hosts, resource, amount)
        lacking = amount - room.free(host, resource)
        sizes = [(dict(r.load.requests).get(resource, 0), r) for r in room.pods_on(host) if _movable(case, r)]
        for size, resident in sorted(sizes, key=lambda entry: (-entry[0], entry[1].name)):
            found += [resident] if lacking > 0 else []
            lacking -= size
    elif kind == "host-port":
        found = [room.port_holder(host, case.subject)]
    elif kind == "claim-in-use":
        found = [*room.claim_holders(case.subject)]
    elif kind in ("anti-affinity", "repelled"):
        pairs = board.repellers() if kind == "repelled" else [(r, case.subject) for r in board.selected(case.subject)]
        found = [r for r, term in pairs if r.host.labels.get(term.key) == host.labels.get(term.key, 0)]
    victims = sorted({r for r in found if r and _movable(case, r)}, key=str)
    if 0 < len(victims) <= 3:
        says = f"move or remove {', '.join(f'{r} (on {r.host.name})' for r in victims)}"
        yield Edit(DISRUPT, says, evict=tuple(victims))


def _movable(case: _Case, resident: Resident) -> bool:
    owner = controller_of(resident.metadata) or ("", "")
    return bool(resident.metadata) and owner[0] not in ("DaemonSet", "Node") and resident not in case.outcome.own


_EDITS: dict[str, Callable[[_Case], Iterator[Edit]]] = {
    "node-name": _node_name,
    "node-label": _node_label,
    "node-affinity": _node_affinity,
    "cordon": _cordon,
    "taint": _taint,
    "resource": _resource,
    "host-port": _host_port,
    "pod-affinity": _pod_term,
    "anti-affinity": _pod_term,
    "spread": _spread,
    "volume-affinity": _volume_affinity,
}
