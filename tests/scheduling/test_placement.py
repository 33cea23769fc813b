"""The upper bound and the search, each against a slow and obvious way to the same answer."""

import random
from collections import Counter

import pytest

from tests.support.explaining import apart, beside, cluster_of, one, spread, state_with, stateful_set, wants, with_spec
from tests.support.generated import CSI, bound, csi_node, storage_class
from tests.support.objects import deployment, expr, node, pod, term, volume
from webhook.model.labels import HOSTNAME, ZONE
from webhook.model.sites import REQUIRED
from webhook.policy.scheduling import SchedulingPolicy
from webhook.scheduling.controllers import workload_of
from webhook.scheduling.errors import OutOfTime
from webhook.scheduling.placement import search
from webhook.scheduling.placement.upper_bound import UpperBound
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.simulate.verdict.judge import judge
from webhook.scheduling.simulate.work import Ask, Work
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.index import ClusterIndex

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


def most_that_fit(cycle, pods, ordered, placed=(), seen=None):
    seen = set() if seen is None else seen
    best, alike = len(placed), len({cycle.pinned(pod) for pod in [*pods, *(pod for pod, _ in placed)]}) == 1
    for replica in pods[:1] if alike or ordered else pods:
        for host in list(cycle.feasible(replica)):
            more = (*placed, (replica, host))
            state = frozenset(Counter((alike or entry, there) for entry, there in more).items())
            if state not in seen and best < len(placed) + len(pods):
                seen.add(state)
                there = cycle.place(replica, host)
                best = max(best, most_that_fit(cycle, [p for p in pods if p is not replica], ordered, more, seen))
                cycle.unplace(there)
    return best


@pytest.mark.slow
def test_the_count_is_the_best_of_every_order_and_the_upper_bound_is_never_below_it():
    seen = Counter()
    for seed in range(700):
        obj, objects = puzzle(seed)
        state = state_with(objects)
        outcome = judge(state, workload_of(obj, "default"), Ask(Work()))
        template, pods = outcome.template, outcome.pods
        ordered = obj["spec"]["podManagementPolicy"] != "Parallel" and bool(template.hard_spreads)
        now, empty = (most_that_fit(new_cycle(s, template), pods, ordered) for s in (state.fork(), state.emptied()))
        bound = UpperBound(new_cycle(state, template), pods).within(state.nodes.all)
        assert bound >= now == outcome.placeable, seed
        expected = {"fits"} if now == len(pods) else {"blocked"} if empty == len(pods) else {"never"}
        if expected == {"never"} and template.terms.affinity:
            expected.add("blocked")  # partners may stay
        assert outcome.verdict in expected, seed
        seen.update([outcome.verdict, *["greedy fails"] * outcome.now.searched, *["needs search"] * (bound > now > 0)])
    assert min(seen[key] for key in ("fits", "never", "blocked", "greedy fails", "needs search")) >= 5, seen


def crossed():
    """Taking the first node shuts out both others."""
    places = {"n1": "aa", "n2": "ab", "n3": "ba"}
    objects = [node(name, zone, labels={"rack": rack}) for name, (zone, rack) in places.items()]
    terms = [apart(key=key)["affinity"]["podAntiAffinity"][REQUIRED][0] for key in (ZONE, "rack")]
    return deployment(replicas=2, affinity={"podAntiAffinity": {REQUIRED: terms}}), objects


def test_a_failed_greedy_placement_is_not_never():
    found = one(*crossed())
    assert (found.verdict, found.placeable) == ("fits", 2)
    assert "may miss" in found.notes[0]


def test_a_search_that_runs_out_proves_nothing(monkeypatch):
    monkeypatch.setattr(search, "STEPS", 1)
    assert one(*crossed()).verdict == "unknown"


def test_a_spent_budget_stops_the_work():
    obj, objects = crossed()
    with pytest.raises(OutOfTime):
        judge(
            ClusterState(ClusterIndex.of(cluster_of(objects)), SchedulingPolicy(), lambda: True),
            workload_of(obj, "default"),
            Ask(Work()),
        )
