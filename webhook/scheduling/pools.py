"""Whether a node pool that can grow might take the replicas that have no place. In doubt it might."""

from collections.abc import Iterator, Sequence
from itertools import islice, product

from webhook.model import labels
from webhook.model.paths import dig, mapping, sequence, text
from webhook.model.satisfiability import allowed_values, contradiction
from webhook.model.selectors import Requirement, Selector, is_live, parse_node_term
from webhook.policy.scheduling import NodePool
from webhook.scheduling.board import Board
from webhook.scheduling.claims import Member
from webhook.scheduling.load import PODS
from webhook.scheduling.nodes import UNLIMITED, taints_of
from webhook.scheduling.pod import Pod
from webhook.scheduling.scene import Scene

KARPENTER_POOL = "karpenter.sh/nodepool"
# The kubelet, the cloud and the autoscaler set labels under these domains that a pool does not list.
_AUTOMATIC = ("kubernetes.io", "karpenter.sh", "k8s.aws", "amazonaws.com", "azure.com", "gke.io", "google.com")
_COMBINATIONS = 4096


def pools_of(scene: Scene) -> list[NodePool]:
    pools = list(scene.policy.node_pools)
    for (_, name), obj in sorted(scene.cluster.objects("NodePool").items()):
        template = dig(obj, "spec", "template")
        fixed = {KARPENTER_POOL: name, **mapping(dig(template, "metadata", "labels"))}
        written = [parse_node_term({"matchExpressions": [r]}) for r in sequence(dig(template, "spec", "requirements"))]
        selector = (
            *(Requirement(key, "In", (text(value),)) for key, value in fixed.items()),
            *(r if r.well_formed else Requirement(r.key, "Exists") for term in written for r in term.expressions),
        )
        pools.append(NodePool(name, selector, taints_of(dig(template, "spec", "taints"))))
    return pools


def conceivable(pod: Pod, member: Member, node: Selector = ()) -> Iterator[tuple[Selector, Selector]]:
    """Each way to meet the pod's and its volumes' node terms: what it asks of labels, and of the node's name."""
    own = (*node, *(r for _, r in pod.selector))
    choices = [*([pod.node_terms] if pod.node_terms is not None else []), *member.places]
    ways = product(*([term for term in terms if is_live(term)] for terms in choices))
    for way in islice(ways, _COMBINATIONS):
        asked = own + tuple(r for term in way for r in term.expressions)
        named = tuple(r for term in way for r in term.fields)
        if not contradiction(asked) and not contradiction(named):
            yield asked, named
    if next(ways, None) is not None:  # too many to rule out
        yield own, ()


def helpers(board: Board, left: Sequence[Member]) -> list[str]:
    """The pools that together might take every member that is left. The placed ones are on the board."""
    pools, pod = pools_of(board.scene), board.pod
    if not pools or pod.node_name or pod.daemon:
        return []
    useful: dict[NodePool, list[Selector]] = {}
    for member in {(tuple(m.places), tuple(m.sole), tuple(c.kind for c in m.checks)): m for m in left}.values():
        ways = {pool: found for pool in pools if (found := _ways(board, pool, member))}
        if not ways or any(check.kind in ("claim", "selected-node") for check in member.checks):
            return []
        if any(board.room.claim_holders(key) for key, _ in member.sole):
            return []
        for pool, found in ways.items():
            useful.setdefault(pool, []).extend(found)
    room = sum(pool.max_nodes * _per_node(board, pool) for pool in useful)
    every = [way for ways in useful.values() for way in ways]
    return [pool.name for pool in useful] if min(room, _by_domains(board, every)) >= len(left) else []


def _ways(board: Board, pool: NodePool, member: Member) -> list[Selector]:
    pod = board.pod
    if not all(map(pod.tolerates, pool.taints)) or not _per_node(board, pool):
        return []
    needed = [Requirement(skew.key, "Exists") for skew in board.skews]
    for tally in board.attracts:
        beside = tuple(value for value, count in tally.counts.items() if count)
        if not beside and not board.awaits_first:
            return []
        needed.append(Requirement(tally.key, "Exists") if board.awaits_first else Requirement(tally.key, "In", beside))
    listed, ways = {r.key for r in pool.labels}, []
    for asked, named in conceivable(pod, member, (*pool.labels, *needed)):
        absent = tuple(
            Requirement(r.key, "DoesNotExist") for r in asked if r.key not in listed and not _automatic(r.key)
        )
        pinned = any(r.operator == "In" for r in (*named, *(r for r in asked if r.key == labels.HOSTNAME)))
        if not pinned and not contradiction(asked + absent):
            ways.append(asked + absent)
    return ways


def _automatic(key: str) -> bool:
    domain = key.rpartition("/")[0]
    if domain.endswith(("node-role.kubernetes.io", "node-restriction.kubernetes.io")):
        return False
    return domain.startswith("topology.") or any(f".{domain}".endswith(f".{known}") for known in _AUTOMATIC)


def _per_node(board: Board, pool: NodePool) -> int:
    most = 1 if board.pod.load.ports or labels.HOSTNAME in board.own_keys else UNLIMITED
    room = dict(pool.allocatable)
    for resource, amount in board.pod.load.requests if room else ():
        # Every node has these, so a pool that leaves one out has not said how much.
        usual = resource in (PODS, "cpu", "memory", "ephemeral-storage")
        most = min(most, room.get(resource, UNLIMITED if usual else 0) // amount)
    return most


def _by_domains(board: Board, ways: list[Selector]) -> int:
    """More nodes do not make more zones."""
    most = UNLIMITED
    for tally in (*board.repels, *board.repelled.values()):
        if (values := _values(ways, tally.key)) is not None:
            vacant = sum(not tally.counts.get(value) for value in values)
            most = min(most, vacant if tally.key in board.own_keys or not vacant else UNLIMITED)
    for skew in board.skews:
        values = _values(ways, skew.key) if skew.grows else None
        if values is not None and len(values | skew.domains.keys()) < skew.spread.min_domains:
            most = min(
                most, sum(max(0, skew.spread.skew - skew.counts.get(v, 0)) for v in values | skew.domains.keys())
            )
    return most


def _values(ways: list[Selector], key: str) -> set[str] | None:
    """None where the label can have any value, or none."""
    found = [allowed_values([r for r in way if r.key == key]) for way in ways]
    return None if None in found else {value for values in found for value in values or ()}
