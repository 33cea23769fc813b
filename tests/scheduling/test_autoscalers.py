import pytest

from tests.support.explaining import autoscaler, deployed, explained, job, nodes_in, one, state_with, wants, with_spec
from tests.support.generated import named
from tests.support.objects import deployment
from webhook.cli.views.explain.json import _autoscaler
from webhook.model.products.keda import PAUSED, PAUSED_REPLICAS, PAUSED_SCALE_OUT
from webhook.scheduling.controllers.autoscaler import autoscalers

TWO = nodes_in("ab")  # which hold eight of these pods
WEB = deployment(**wants(cpu="2"))


def scaled_object(annotations=None, name="web", **spec):
    spec = {"scaleTargetRef": {"name": name}, **spec}
    return named("keda.sh/v1alpha1", "ScaledObject", name, "default", metadata={"annotations": annotations}, spec=spec)


def scaled_job(parallelism=1, **spec):
    target = job(parallelism=parallelism, **wants(cpu="2"))["spec"]
    return named("keda.sh/v1alpha1", "ScaledJob", "batch", "default", spec={"jobTargetRef": target, **spec})


KEDAS_HPA = autoscaler(2, 5)
KEDAS_HPA["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "keda-operator"}
# name: the manifest's replicas, its autoscalers, the replicas that are judged, and those at the peak
COUNTS = {
    "KEDA's minimum": (None, [scaled_object(minReplicaCount=6, maxReplicaCount=20)], 6, 20),
    "KEDA's maximum": (9, [scaled_object(maxReplicaCount=4)], 4, 4),
    "KEDA's defaults": (0, [scaled_object()], 1, 100),
    "from zero to its minimum": (0, [scaled_object(minReplicaCount=3, idleReplicaCount=0)], 3, 100),
    "paused": (2, [scaled_object({PAUSED: "true"}, minReplicaCount=6)], 2, 2),
    "paused at zero": (0, [scaled_object({PAUSED: "yes"})], 0, 0),
    "no longer paused": (2, [scaled_object({PAUSED: "false"}, minReplicaCount=6)], 6, 100),
    "paused at a count": (2, [scaled_object({PAUSED_REPLICAS: "9"}, maxReplicaCount=4)], 9, 9),
    "paused at a count of zero": (2, [scaled_object({PAUSED_REPLICAS: "0"})], 0, 0),
    "no scale-out": (1, [scaled_object({PAUSED_SCALE_OUT: "true"}, minReplicaCount=3)], 3, 3),
    "no scale-out from zero": (0, [scaled_object({PAUSED_SCALE_OUT: "true"})], 0, 0),
    "only KEDA's HPA is seen": (0, [KEDAS_HPA], 2, 5),
    "the ScaledObject decides": (1, [KEDAS_HPA, scaled_object(minReplicaCount=7, maxReplicaCount=8)], 7, 8),
    "an HPA that scales to zero": (0, [autoscaler(0, 5)], 1, 5),
    "an ordinary HPA": (0, [autoscaler(2, 5)], 0, 0),
}


@pytest.mark.parametrize(("written", "scalers", "replicas", "peak"), COUNTS.values(), ids=COUNTS)
def test_the_bounds_of_a_workload(written, scalers, replicas, peak):
    workload = with_spec(WEB, replicas=written)
    for found in (one(workload, [*TWO, *scalers]), explained([workload, *scalers], TWO)[0]):
        assert (found.replicas, found.autoscaler.replicas, found.autoscaler.placeable) == (replicas, peak, min(peak, 8))
        assert found.verdict == ("fits" if replicas <= 8 else "never")


def test_a_workload_at_zero_that_could_never_start():
    idle = deployment(replicas=0, nodeSelector={"pool": "gone"})
    assert (one(idle, TWO).verdict, one(idle, [*TWO, scaled_object()]).verdict) == ("fits", "never")


@pytest.mark.parametrize(
    ("obj", "verdict", "replicas", "peak"),
    [
        (scaled_job(), "fits", 1, 100),
        (scaled_job(3, maxReplicaCount=2), "fits", 3, 6),
        (scaled_job(3, minReplicaCount=3, maxReplicaCount=4), "never", 9, 12),
    ],
)
def test_a_scaled_job_counts_the_pods_of_its_jobs(obj, verdict, replicas, peak):
    found = one(obj, TWO)
    assert (found.verdict, found.replicas, found.autoscaler.replicas) == (verdict, replicas, peak)


def test_every_autoscaled_workload_is_listed():
    refused = scaled_object(name="odd", minReplicaCount=5, maxReplicaCount=2)
    state = state_with([autoscaler(2, 5), scaled_object(name="api"), scaled_job(2, maxReplicaCount=3), refused])
    assert {str(key): (found.least, found.most) for key, found in autoscalers(state).items()} == {
        "Deployment default/web": (2, 5),
        "Deployment default/api": (0, 100),
        "ScaledJob default/batch": (0, 6),
    }


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("most", "placeable", "words"), [(4, 8, "all 8 pods fit"), (6, 8, "need 24 of cpu")])
def test_maxima_are_tried_together(stored, most, placeable, words):
    both = [WEB, deployment("api", **wants(cpu="2"))]
    if stored:
        both = [{**obj, "metadata": {**obj["metadata"], "uid": "1"}} for obj in both]
    running = [obj for workload in both for obj in deployed(workload, "n1")] if stored else []
    for found in explained(
        both, [*TWO, *running, autoscaler(1, most), scaled_object(name="api", maxReplicaCount=most)]
    ):
        together = {"workloads": 2, "replicas": 2 * most, "placeable": placeable, "fits": most == 4}
        assert (found.verdict, found.autoscaler.placeable) == ("fits", most)
        assert _autoscaler(found)["together"] == together
        assert words in found.notes[-1]
