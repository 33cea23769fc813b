"""The quick proof that running pods could be replaced never differs from placing each of their successors."""

import os
from collections import Counter

import pytest

from tests.support.explaining import apart, deployed, feasible, quota, spread, state_with, wants
from tests.support.generated import TAINTS, ZONES, Generator, fixtures
from tests.support.objects import deployment
from webhook.model.labels import HOSTNAME, ZONE
from webhook.scheduling.framework.edits import REMOVE, changed
from webhook.scheduling.report.changes import cause_of
from webhook.scheduling.simulate.scenarios import change
from webhook.scheduling.simulate.verdict.same_nodes import fits_much_as_it_runs

CLUSTERS = int(os.environ.get("BERTH_DIFFERENTIAL_CASES", "12"))


def placement(dice, app):
    keys = (ZONE, HOSTNAME, "rack")
    return dice.choice(
        [
            {},
            {"nodeSelector": {"disk": "ssd"}},
            {"affinity": dice.affinity()},
            apart(dice.choice((app, app, "web")), dice.choice(keys)),
            spread(*dice.some(keys), app=dice.choice((app, app, "web")), maxSkew=dice.choice((1, 2))),
            {"topologySpreadConstraints": [dice.spread(dice.choice(keys))], **apart(app)},
        ]
    )


def generated(dice):
    """Most pods run where the scheduler would put them. Some do not, as after an earlier change."""
    dice.nodes = [f"n{i}" for i in range(dice.randint(3, 8))]
    nodes = list(map(dice.node, dice.nodes))
    objects = [*fixtures(), *nodes, *[quota({"pods": "12"}, space="shop")] * dice.chance(0.2)]
    for app in ("web", "db", "cache", "api", "queue"):
        size = wants(cpu=dice.choice(("100m", "500m", "1500m")))
        workload, hosts = deployment(app, namespace="shop", **size, **placement(dice, app)), []
        for _ in range(dice.randint(1, 6)):
            fitting = feasible(state_with([*objects, *deployed(workload, *hosts)]), workload)
            hosts += dice.sample(dice.nodes if dice.chance(0.05) else fitting, 1 if fitting else 0)
        objects += deployed(workload, *hosts)
    return nodes, state_with(objects)


def changes_to(dice, node):
    yield None
    yield changed(node, ("spec", "taints"), dice.some(TAINTS))
    yield changed(node, ("metadata", "labels", ZONE), dice.choice((*ZONES, "d")))
    yield changed(node, ("metadata", "labels", dice.choice(list(node["metadata"]["labels"]))), REMOVE)
    yield changed(node, ("status", "allocatable", "cpu"), "1")


@pytest.mark.slow
def test_it_changes_no_answer(monkeypatch):
    seen = Counter()

    def counted(*arguments):
        seen[is_proven := fits_much_as_it_runs(*arguments)] += 1
        return is_proven

    def harms(edit, proof):
        monkeypatch.setattr(change, "fits_much_as_it_runs", proof)
        return [(harm.key, cause_of(harm)) for harm in change.harms_of(edit)]

    for seed in range(CLUSTERS):
        dice = Generator(seed)
        nodes, state = generated(dice)
        for old in nodes:
            for new in changes_to(dice, old):
                edit = change.Change.to(state, "Node", ("", old["metadata"]["name"]), old, new)
                found = harms(edit, counted)
                assert found == harms(edit, lambda *_: False), (seed, old, new)
                seen["harms"] += len(found)
    assert min(seen[True], seen[False], seen["harms"]) >= CLUSTERS
