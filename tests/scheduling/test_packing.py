"""Bounds, the search and the incremental indexes, each against a slow and obvious way to the same answer."""

import random
from collections import Counter

import pytest

from tests.support.explaining import apart, beside, cluster_of, one, spread, stateful_set, wants, with_spec
from tests.support.generated import CSI, Generator, bound, csi_node, fixtures, storage_class
from tests.support.objects import deployment, expr, node, pod, term, volume
from webhook.model.cluster import key_of
from webhook.model.labels import HOSTNAME, ZONE
from webhook.model.sites import REQUIRED
from webhook.policy.scheduling import SchedulingPolicy
from webhook.scheduling import packing
from webhook.scheduling.board import Board
from webhook.scheduling.ceiling import Ceiling
from webhook.scheduling.faults import OutOfTime
from webhook.scheduling.index import Index
from webhook.scheduling.scene import Scene
from webhook.scheduling.verdict import judge
from webhook.scheduling.workload import Workload

KEYS = (HOSTNAME, ZONE, "rack")


def puzzle(seed):
    chance, objects = (
        random.Random(seed),
        [storage_class("local", "kubernetes.io/no-provisioner"), storage_class("fast")],
    )
    names = [f"n{i}" for i in range(chance.randint(2, 5))]
    for name in names:
        labels = {key: chance.choice("abc") for key in KEYS[1:] if chance.random() < 0.93}
        objects.append(node(name, labels=labels, allocatable={"cpu": str(chance.randint(1, 4))}))
        objects += [csi_node(name, {CSI: chance.randint(1, 3)})] * (chance.random() < 0.3)
        objects += [pod(f"old-{name}", labels={"app": "web"}, nodeName=name, **wants(cpu="1"))] * (
            chance.random() < 0.15
        )
    spec, affinity = wants(cpu="1"), {}
    if keys := chance.sample(KEYS, chance.choice((0, 0, 1, 2))):
        terms = [apart(key=key)["affinity"]["podAntiAffinity"][REQUIRED][0] for key in keys]
        affinity["podAntiAffinity"] = {REQUIRED: terms}
    if chance.random() < 0.15:
        affinity |= beside("web", chance.choice(KEYS))["affinity"]
    keys = chance.sample(KEYS, chance.choice((0, 1, 2, 2)))
    spec |= spread(*keys, maxSkew=chance.choice((1, 1, 2)), minDomains=chance.choice((1, 1, 1, 3)))
    replicas, storage = chance.randint(2, 6), chance.choice((None, None, "", "local", "fast"))
    for i in range(replicas if storage in ("", "local") else 0):
        place = chance.choice(
            [expr(HOSTNAME, "In", chance.choice(names))] + [expr(ZONE, "In", *chance.sample("abc", 2))] * (not storage)
        )
        disk = volume(f"pv-{i}", terms=[term(place)], storageClassName=storage)
        objects += [disk] if storage else bound(f"data-web-{i}", disk)
    workload = stateful_set(replicas=replicas, storage_class=storage, affinity=affinity, **spec)
    return with_spec(workload, podManagementPolicy=chance.choice(("Parallel", "OrderedReady"))), objects


def scene_of(objects):
    return Scene(Index.of(cluster_of(objects)), SchedulingPolicy())


def most_that_fit(board, members, ordered, placed=(), seen=None):
    seen = set() if seen is None else seen
    best, alike = len(placed), len({member.mask for member in [*members, *(m for m, _ in placed)]}) == 1
    for member in members[:1] if alike or ordered else members:
        for host in board.scene.nodes.each(board.passing(member)):
            more = (*placed, (member, host))
            state = frozenset(Counter((alike or m, h) for m, h in more).items())
            if state not in seen and best < len(placed) + len(members):
                seen.add(state)
                resident = board.place(member, host)
                best = max(best, most_that_fit(board, [m for m in members if m is not member], ordered, more, seen))
                board.lift(resident)
    return best


def test_the_count_is_the_best_of_every_order_and_the_ceiling_is_never_below_it():
    seen = Counter()
    for seed in range(700):
        obj, objects = puzzle(seed)
        scene, workload = scene_of(objects), Workload(obj, "default")
        outcome = judge(scene, workload)
        ordered = obj["spec"]["podManagementPolicy"] != "Parallel" and bool(outcome.pod.spreads)
        now, empty = (
            most_that_fit(Board(scene, outcome.pod, empty=e), outcome.members, ordered) for e in (False, True)
        )
        ceiling = Ceiling(Board(scene, outcome.pod), outcome.members).within(scene.nodes.all)
        assert ceiling >= now == outcome.placeable, seed
        whole = len(outcome.members)
        expected = {"fits"} if now == whole else {"blocked"} if empty == whole else {"never"}
        if expected == {"never"} and outcome.now.board.attracts:
            expected.add("blocked")  # partners may stay
        assert outcome.verdict in expected, seed
        seen.update([outcome.verdict, *["greedy fails"] * outcome.now.lucky, *["needs search"] * (ceiling > now > 0)])
    assert min(seen[key] for key in ("fits", "never", "blocked", "greedy fails", "needs search")) >= 5, seen


def crossed():
    """Taking the first node shuts out both others."""
    places = {"n1": "aa", "n2": "ab", "n3": "ba"}
    objects = [node(name, zone, labels={"rack": rack}) for name, (zone, rack) in places.items()]
    terms = [apart(key=key)["affinity"]["podAntiAffinity"][REQUIRED][0] for key in (ZONE, "rack")]
    return deployment(replicas=2, affinity={"podAntiAffinity": {REQUIRED: terms}}), objects


def test_a_failed_greedy_packing_is_not_never():
    found = one(*crossed())
    assert (found.verdict, found.placeable) == ("fits", 2)
    assert "may miss" in found.notes[0]


def test_a_search_that_runs_out_proves_nothing(monkeypatch):
    monkeypatch.setattr(packing, "STEPS", 1)
    assert one(*crossed()).verdict == "unknown"


def test_a_spent_budget_stops_the_work():
    obj, objects = crossed()
    with pytest.raises(OutOfTime):
        judge(Scene(Index.of(cluster_of(objects)), SchedulingPolicy(), lambda: True), Workload(obj, "default"))


def passing(scene, obj):
    workload = Workload(obj, "default")
    new = workload.pod(scene)
    return scene.nodes.names(Board(scene, new).passing(workload.next_member(scene, new)))


@pytest.mark.parametrize("seed", range(5))
def test_an_index_kept_by_changes_equals_a_fresh_one(seed):
    generator = Generator(seed)
    cluster = cluster_of([*fixtures(), *generator.cluster()])
    index = Index.of(cluster)
    cluster.listen(lambda kind, old, new: index.update(kind, key_of(new or old), new))
    for _ in range(3):
        changes = generator.cluster()
        for obj in generator.sample(changes, len(changes) // 2):
            if generator.chance(0.3):
                cluster.remove(obj["kind"], [key_of(obj)])
            else:
                cluster.put(obj["kind"], obj)
        kept, fresh = (Scene(one, SchedulingPolicy()) for one in (index, Index.of(cluster)))
        pods = [generator.pod(f"new-{i}") for i in range(60)]
        assert [passing(kept, obj) for obj in pods] == [passing(fresh, obj) for obj in pods]
    for kind in ("Node", "Pod", "PersistentVolume", "VolumeAttachment"):
        cluster.remove(kind, list(cluster.objects(kind)))
    held = [index.nodes.hosts, index.nodes.labels, index.nodes.taints, index.reserved, index.attachments]
    held += [
        value
        for name, value in vars(index.pods).items()
        if isinstance(value, dict) and name not in ("_loads", "_terms")
    ]
    assert not any(held), "a long-running server must not keep what has gone"
