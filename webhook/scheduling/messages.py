"""Each kind of constraint in words, with what is in the way by name."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from webhook.model.amounts import describe_amount
from webhook.model.paths import count, listed, show
from webhook.model.selectors import NodeTerm, Requirement, Selector, is_live
from webhook.scheduling import disks
from webhook.scheduling.board import Board
from webhook.scheduling.claims import Member
from webhook.scheduling.index import affinity_of
from webhook.scheduling.load import PODS
from webhook.scheduling.near_misses import near_miss
from webhook.scheduling.nodes import Host, Mask
from webhook.scheduling.pod import Check
from webhook.scheduling.residents import Resident
from webhook.scheduling.terms import PodTerm

Words = list[str]  # the message, then any details


class _Case(NamedTuple):
    board: Board
    member: Member
    check: Check
    focus: Mask  # the removed nodes that matter most

    @property
    def hosts(self) -> list[Host]:
        return list(self.board.scene.nodes.each(self.focus))

    @property
    def names(self) -> str:
        nodes = self.board.scene.nodes
        return listed(nodes.names(nodes.all & ~self.check.passes))

    def hints(self, requirements: Iterable[Requirement]) -> Words:
        found = (near_miss(self.board.scene.nodes, r) for r in list(requirements)[:10])
        return list(dict.fromkeys(miss.hint for miss in found if miss))

    def pods(self, residents: Iterable[Resident | None]) -> str:
        """By name, and with the workload's own replicas as one."""
        own: set[str] = set()
        others = set()
        for resident in filter(None, residents):
            if resident.metadata or resident.planned:
                others.add(f"{resident} on {resident.host.name}")
            else:
                own.add(resident.host.name)
        replicas = [f"its own replica{'s' * (len(own) > 1)} on {listed(sorted(own))}"] if own else []
        return "; ".join(replicas + ([listed(sorted(others))] if others else []))


def spelled(selector: Selector | None) -> str:
    if not selector:
        return "nothing" if selector is None else "any labels"
    plain = (f"{r.key}={r.values[0]}" if r.operator == "In" and len(r.values) == 1 else str(r) for r in selector)
    words = ", ".join(plain)
    return words if len(words) <= 200 else words[:200] + "..."


def _terms(terms: Iterable[NodeTerm]) -> str:
    words = [spelled(term.expressions + term.fields) if not term.empty else "(an empty term)" for term in terms]
    return " or ".join(words[:4]) + (" or ..." if len(words) > 4 else "")


def _pods_of(term: PodTerm) -> str:
    places = [*sorted(term.namespaces)]
    if term.scope is not None:
        places.append(f"namespaces with {spelled(term.scope)}" if term.scope else "any namespace")
    return f"with {spelled(term.selector)} in {listed(places)}"


def _with_hint(message: str, hints: Words) -> Words:
    """The first hint is often the whole answer, so it goes wherever the message goes."""
    return [f"{message}: {hints[0]}", *hints[1:]] if hints else [message]


def _node_name(case: _Case) -> Words:
    name = show(case.check.subject)
    return [f"the pod is tied to node {name}" if case.check.passes else f"no node is named {name}"]


def _node_label(case: _Case) -> Words:
    return _with_hint(f"needs a node with {spelled((case.check.subject,))}", case.hints([case.check.subject]))


def _node_affinity(case: _Case) -> Words:
    terms: list[NodeTerm] = case.check.subject
    hints = ["a term that is empty, or that the scheduler cannot parse, matches no node"] * (
        not all(map(is_live, terms))
    )
    hints += case.hints(r for term in terms if is_live(term) for r in term.expressions)
    return _with_hint(f"needs a node with {_terms(terms)}", hints)


def _taint(case: _Case) -> Words:
    taint = case.check.subject[0]
    words = [f"does not tolerate the taint {taint} of {case.names}"]
    if "/" in taint.key and taint.key in dict(case.board.pod.load.requests):
        words.append("if the API server runs ExtendedResourceToleration, set scheduling.extendedResourceToleration")
    return words


def nearest_miss(board: Board, hosts: list[Host], resource: str, amount: int) -> Host:
    """Of the nodes that lack a resource, the one with the most: first among those where others' pods are to blame."""
    room, added = board.room, board.room.added
    fillable = [host for host in hosts if host.capacity(resource) >= amount * (1 + len(added.get(host, ())))]
    if fillable:
        return max(fillable, key=lambda host: room.free(host, resource))
    return max(hosts, key=lambda host: host.capacity(resource))


def _resource(case: _Case) -> Words:
    (resource, amount), room = case.check.subject, case.board.room
    best = nearest_miss(case.board, case.hosts, resource, amount)
    if resource == PODS:
        return [f"no more pods are allowed on {case.names} ({best.capacity(PODS) // 1000} on {best.name})"]
    wants = f"requests {describe_amount(resource, amount)} of {resource}"
    if not any(host.capacity(resource) for host in case.hosts):
        return [f"{wants}, and {'no node offers any' if not case.check.passes else f'there is none on {case.names}'}"]
    free, whole = (describe_amount(resource, max(0, n)) for n in (room.free(best, resource), best.capacity(resource)))
    if best.capacity(resource) < amount:
        return [f"{wants}; the largest of the nodes that lack it, {best.name}, has {whole} in all"]
    takers = [(dict(r.load.requests).get(resource, 0), r) for r in room.pods_on(best)]
    takers = sorted((entry for entry in takers if entry[0]), key=lambda entry: (-entry[0], entry[1].name))
    named = [
        f"{r if r.metadata or r.planned else 'its own replica'} ({describe_amount(resource, n)})" for n, r in takers
    ]
    taken = f", the rest taken by {listed(named)}" if named else ""
    return [f"{wants}; the nearest miss, {best.name}, has {free} of {whole} free{taken}"]


def _host_port(case: _Case) -> Words:
    port = case.check.subject
    holders = case.pods(case.board.room.port_holder(host, port) for host in case.hosts)
    return [f"host port {port.number}/{port.protocol} is taken by {holders}"]


def _disk_in_use(case: _Case) -> Words:
    mount = case.check.subject
    holders = case.pods(case.board.room.disk_holder(host, mount) for host in case.hosts)
    return [f"disk {show(mount.name)} cannot be shared on a node, and is mounted by {holders}"]


def _claim_in_use(case: _Case) -> Words:
    key = case.check.subject
    return [f"claim {show(key[1])} is ReadWriteOncePod, and is used by {case.pods(case.board.room.claim_holders(key))}"]


def _volume(case: _Case) -> Words:
    key, volume = case.check.subject
    if case.check.kind == "volume-zone":
        wanted = disks.place_labels(volume)
        needs = f"is labelled {spelled(tuple(wanted))}"
    else:
        terms = affinity_of(volume) or ()
        wanted, needs = [r for term in terms for r in term.expressions], f"needs a node with {_terms(terms)}"
    message = f"volume {show(volume['metadata']['name'])} of claim {show(key[1])} {needs}"
    if not case.check.passes:
        return _with_hint(message, case.hints(wanted))
    hosts = case.board.scene.nodes.each(case.board.pod.mask)
    key = next((r.key for r in wanted), "")
    values = sorted({host.labels.get(key, "(none)") for host in hosts})
    apart = values and not case.board.pod.mask & case.check.passes
    return [f"{message}, and the pod may go only to {key} {listed(values)}" if apart and key else message]


def _unbound_claim(case: _Case) -> Words:
    claim, scene = case.check.subject, case.board.scene
    supply, name = claim.supply, f"claim {show(claim.key[1])}"
    of_class = f"StorageClass {show(supply.storage_class)}"
    if claim.key in case.board.room.bound:
        return [f"{name} binds to volume {show(case.board.room.bound[claim.key][0])}, which is not on {case.names}"]
    if supply.dynamic:
        return [f"{name}: {of_class} cannot provision for {case.names} (allowedTopologies, or storage capacity)"]
    size = describe_amount("storage", claim.size)
    lack = "has no provisioner" if scene.cluster.get("StorageClass", supply.storage_class) else "does not exist"
    why = f"{of_class} {lack}" if supply.storage_class else "it has no StorageClass"
    return [f"{name} finds no free volume of {size} that suits it on {case.names}, and {why}"]


def _attach_limit(case: _Case) -> Words:
    driver, host = case.check.subject, case.hosts[0]
    limit = case.board.scene.index.limits[driver][host.name]
    used = limit - case.board.room.slots(host, driver)
    return [
        f"too many volumes of {driver} on {case.names}: {host.name} has {used} of the {limit} that its CSINode allows"
    ]


def _pod_affinity(case: _Case) -> Words:
    board, term = case.board, case.check.subject
    message = f"must share a {term.key} with a pod {_pods_of(term)}"
    if hints := case.hints([Requirement(term.key, "Exists")]):
        return _with_hint(message, hints)
    if board.awaits_first:
        return [f"{message}, and {case.names} lack that label"]
    partners = [r for r in {*board.selected(term), *board.scene.selected(term)} if board.is_partner(r.group)]
    if partners:
        return [f"{message}: {case.pods(partners)}"]
    elsewhere = {r.group.namespace for r in board.scene.selected(term._replace(scope=()))} - term.namespaces
    both = " that also meets the other terms" if len(board.attracts) > 1 else ""
    hint = f"; such pods run in namespace {listed(sorted(elsewhere))}" if elsewhere else ""
    return [f"{message}, and there is none{both}{hint}"]


def _anti_affinity(case: _Case) -> Words:
    term, nodes = case.check.subject, case.board.scene.nodes
    near = nodes.domains(term.key, case.focus)
    holders = case.pods(r for r in case.board.selected(term) if r.host.bit & near)
    usable = sum(bool(mask & case.board.pod.mask) for mask in nodes.labels[term.key].values())
    return [
        f"may not share a {term.key} with a pod {_pods_of(term)}; in the way: {holders}",
        f"the nodes that it may use have {count(usable, 'value')} of {term.key}",
    ]


def _repelled(case: _Case) -> Words:
    found = case.board.repellers()
    terms = listed(sorted({f"{spelled(term.selector)} by {term.key}" for _, term in found}), 2)
    return [f"is kept away by the required anti-affinity ({terms}) of {case.pods(r for r, _ in found)}"]


def _spread(case: _Case) -> Words:
    skew, board = case.check.subject, case.board
    spread, key = skew.spread, skew.key
    if not case.focus & skew.labelled:
        return _with_hint(
            f"spreads over {key}, a label missing on {case.names}", case.hints([Requirement(key, "Exists")])
        )
    values = sorted(skew.domains, key=lambda value: (skew.counts.get(value, 0), value))
    counts = listed([f"{value}: {skew.counts.get(value, 0)}" for value in values], 6)
    message = f"would exceed maxSkew {spread.skew} over {key}; matching pods by domain: {counts}"
    if skew.too_few and skew.domains:
        return [
            f"{message}; with {count(len(values), 'domain')} and minDomains {spread.min_domains}, the least counts as 0"
        ]
    closed = [value for value in values if not skew.domains[value] & board.pod.mask]
    return [
        message,
        *([f"{listed(closed)} counts as a domain, though the pod can go to no node there"] if closed else []),
    ]


_WORDS: dict[str, Callable[[_Case], Words]] = {
    "node-name": _node_name,
    "node-label": _node_label,
    "node-affinity": _node_affinity,
    "cordon": lambda case: [f"cordoned: {case.names}"],
    "taint": _taint,
    "claim": lambda case: [case.check.subject],
    "waiting": lambda case: [case.check.subject],
    "selected-node": lambda case: [f"the volume of {show(case.check.subject[0][1])} is being made for one node"],
    "volume-affinity": _volume,
    "volume-zone": _volume,
    "resource": _resource,
    "host-port": _host_port,
    "disk-in-use": _disk_in_use,
    "claim-in-use": _claim_in_use,
    "unbound-claim": _unbound_claim,
    "attach-limit": _attach_limit,
    "pod-affinity": _pod_affinity,
    "anti-affinity": _anti_affinity,
    "repelled": _repelled,
    "spread": _spread,
}


def words_for(board: Board, member: Member, check: Check, focus: Mask) -> Words:
    return _WORDS[check.kind](_Case(board, member, check, focus))
