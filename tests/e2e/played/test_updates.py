"""Whether a rolling update ends, beside the real controllers and scheduler."""

import copy

from tests.support.explaining import quota, rolling, with_spec
from tests.support.objects import deployment
from tests.support.played.batch import WANTED, Batch, answer, command_line, has_node, in_batches
from tests.support.played.cases import Case
from tests.support.played.tally import Tally


def with_strategy(case, workload):
    if case.chance(0.05):
        return with_spec(workload, strategy={"type": "Recreate"})
    if case.chance(0.4):
        return with_spec(workload, strategy={"type": "RollingUpdate"})
    return rolling(
        workload, *case.pick((1, 0), (1, 0), (2, 0), ("100%", 0), (0, 1), (1, 1), ("25%", "50%"), (0, "10%"))
    )


def generated(seed):
    case = Case(seed, nodes=(2, 4))
    if case.chance(0.5):
        spec = case.spec("db", cpus=("1", "2", "3")) | case.pick({}, {}, {"priorityClassName": "low"})
        case.objects.append(deployment("db", namespace=case.name, replicas=case.pick(1, 2), **spec))
    if case.chance(0.15):
        case.objects.append(
            quota(case.pick({"pods": str(case.pick(3, 4, 5))}, {"cpu": case.pick("6", "8")}), space=case.name)
        )
    spec = case.spec("web", ("db",), cpus=("500m", "1", "2", "3", "3", "4"))
    case.web = with_strategy(case, deployment(namespace=case.name, replicas=case.random.randint(1, 4), **spec))
    return case


def updated(case, image):
    """A new image, and now and then a new size, new constraints or a new strategy."""
    web = copy.deepcopy(case.web)
    template = web["spec"]["template"]
    if case.chance(0.25):
        template["spec"] = case.spec("web", ("db",), cpus=("1", "2", "3", "4"))
    template["spec"]["containers"][0]["image"] = image
    return with_strategy(case, web) if case.chance(0.5) else web


def has_ended(batch, case):
    pods = [pod for pod in batch.kubelet.pods(case.name) if pod["metadata"]["labels"]["app"] == "web"]
    image = case.web["spec"]["template"]["spec"]["containers"][0]["image"]
    new = [pod for pod in pods if has_node(pod) and pod["spec"]["containers"][0]["image"] == image]
    return len(new) == len(pods) == case.web["spec"]["replicas"]


def ends_by(said):
    """Returns None where it may do either."""
    if said["firstRollout"]:
        return {"finishes": True, "deadlock": False, "may-hang": None}[said["firstRollout"]]
    return None if said["atRisk"] is not False else said["verdict"] == "fits"


def play_round(batch, cases, image, tally):
    files = batch.snapshots(case.name for case in cases)
    for case in cases:
        case.web = updated(case, image)
    commands = {
        case.name: ("explain", batch.file(case.name, case.web), "--cluster", files[case.name]) for case in cases
    }
    said = {name: answer(*command)["workloads"][0] for name, command in commands.items()}

    def apply(case):
        response = batch.plane.http.put(batch.plane.url_of(case.web), json=case.web)
        assert response.ok, response.text

    batch.each(apply, cases)
    batch.come_to_rest()
    for case in cases:
        found, ended = said[case.name], has_ended(batch, case)
        # The certainty of a shortfall is that of the replicas, and not of one update that its old pods might help.
        is_helped = found["verdict"] != "fits" and found["firstRollout"]
        tally.add(
            found["firstRollout"] or found["verdict"],
            "sampled" if is_helped else found["certainty"],
            is_open=ends_by(found) is None,
            agrees=ends_by(found) in (None, ended),
            story=f"{command_line(commands[case.name])}: {found['verdict']} {found['firstRollout']}, but {ended}",
        )
        tally.seen["endless preemption"] += batch.kubelet.is_endless(case.name)


def test_an_update_ends_where_was_said(plane, tmp_path):
    tally = Tally("rolling updates")

    def play(seeds):
        cases = list(map(generated, seeds))
        with Batch(plane, tmp_path, "deployment", "replicaset", "resourcequota") as batch:
            batch.create(*([*case.objects, case.web] for case in cases))
            batch.come_to_rest()
            for i in range(4 if WANTED else 1):
                cases = [case for case in cases if has_ended(batch, case)]
                play_round(batch, cases, f"app:{i}", tally)
        tally.show()

    in_batches(play, lambda: tally.played >= (WANTED or 50), 200 if WANTED else 80)
    tally.check("finishes", "deadlock")
