"""`explain` and `check --cluster` take one way, and so agree."""

from tests.support.explaining import cluster_of, deployed, explained, nodes_in, state_with, wants
from tests.support.objects import deployment
from tests.support.played.cases import Case
from webhook.forecast import cluster_problems, explain
from webhook.policy import Policy
from webhook.scheduling.controllers import workload_of
from webhook.scheduling.simulate.verdict.spare_room import has_room_to_spare


def test_an_invalid_workload_takes_no_room_from_its_neighbour():
    invalid = deployment("bad", tolerations=[{"key": "a", "operator": "Exists", "value": "b"}], **wants(cpu="5"))
    objects, cluster = [invalid, deployment("sound", **wants(cpu="5"))], cluster_of(nodes_in("ab"))
    assert [(entry.verdict, entry.rollout) for entry in explain(objects, cluster, Policy())] == [
        ("never", ""),
        ("fits", "finishes"),
    ]
    assert list(cluster_problems(objects, cluster, Policy())) == []


def test_room_to_spare_means_that_it_fits_and_its_update_ends():
    proven = 0
    for seed in range(150):
        case = Case(seed, nodes=(3, 8))
        web, db = (
            deployment(app, namespace=case.name, replicas=3, **case.spec(app, ("web", "db"))) for app in ("web", "db")
        )
        pods = [pod for entry in (web, db) for pod in deployed(entry, *case.random.choices(case.node_names(), k=3))]
        if has_room_to_spare(state_with([*case.objects, *pods]), workload_of(web, "")):
            (found,) = explained([web], [*case.objects, *pods])
            assert (found.verdict, found.rollout) == ("fits", "finishes"), seed
            proven += 1
    assert proven > 30
