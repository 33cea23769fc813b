"""Whether a pod runs, and who is evicted for it, beside the real scheduler."""

from tests.support.explaining import apart, budget
from tests.support.objects import deployment, expr, pod
from tests.support.played.batch import WANTED, Batch, answer, command_line, has_node, in_batches
from tests.support.played.cases import Case
from tests.support.played.kubelet import key_of
from tests.support.played.tally import Tally
from webhook.model.labels import HOSTNAME, ZONE

APPS = ("web", "db", "api")
MILLICORES = (500, 1000, 1000, 1500, 2000)


def generated(seed):
    """Nodes that are nearly full."""
    case = Case(seed, nodes=(2, 4))
    for node in case.nodes:
        name, room, ports = node["metadata"]["name"], 1000 * int(node["status"]["allocatable"]["cpu"]), False
        while (cpu := case.pick(*MILLICORES) * case.pick(1, 2)) <= room:
            app, room = case.pick(*APPS), room - cpu
            spec = case.spec(app, ("new",), cpus=[f"{cpu}m"]) if case.chance(0.4) else {}
            spec |= {
                "nodeName": name,
                "nodeSelector": None,
                "priorityClassName": case.pick("low", "low", "", "", "middle", "high"),
            }
            entry = pod(f"{app}-{len(case.objects)}", namespace=case.name, labels={"app": app}, **spec)
            container = entry["spec"]["containers"][0]
            container["resources"] = {"requests": {"cpu": f"{cpu}m"}}
            if ports:
                container.pop("ports", None)
            ports |= "ports" in container
            case.objects.append(entry)
    for i in range(case.pick(0, 1, 1, 2)):
        selector = {"matchExpressions": [expr("app", "In", *case.random.sample(APPS, case.pick(1, 2)))]}
        case.objects.append(budget(f"budget-{i}", selector, case.name, minAvailable=case.pick(1, 2, 3, 5)))
    return case


def newcomer(case, name):
    spec = case.spec("new", APPS, cpus=("1", "2", "2", "3", "4"))
    spec["priorityClassName"] = case.pick("", "middle", "middle", "high", "high", "high", "polite")
    return pod(name, namespace=case.name, labels={"app": "new"}, **spec)


def play_round(batch, cases, name, tally):
    files, pods = batch.snapshots(case.name for case in cases), {case.name: newcomer(case, name) for case in cases}
    commands = {space: ("explain", batch.file(space, pod), "--cluster", files[space]) for space, pod in pods.items()}
    said = {space: answer(*command)["workloads"][0] for space, command in commands.items()}

    def real():
        """Whether each runs, and its victims. A pod that was Pending before may now find victims of its own."""
        events = batch.plane.http.get(
            f"{batch.plane.url}/apis/events.k8s.io/v1/events", params={"fieldSelector": "reason=Preempted"}
        )
        found = {
            space: (has_node(pod), set())
            for space in pods
            for pod in batch.kubelet.pods(space)
            if key_of(pod)[1] == name
        }
        for event in events.json()["items"]:
            if event["related"]["name"] == name:
                found[event["related"]["namespace"]][1].add(event["regarding"]["name"])
        return found

    batch.create(*([new] for new in pods.values()))
    batch.come_to_rest()
    ends = real()
    for case in cases:
        found, (runs, evicted) = said[case.name], ends[case.name]
        victims, others = ({victim["name"] for victim in found[field]} for field in ("victims", "otherVictims"))
        story = f"{command_line(commands[case.name])}: {found['verdict']} {victims} {others}, but {runs} {evicted}"
        may_differ = others or found["certainty"] != "proven"
        tally.add(
            found["cause"] if victims else found["verdict"],
            found["certainty"],
            is_open=bool(others) or found["atRisk"] is not False,
            agrees=(runs == (found["verdict"] == "fits") or found["atRisk"]) and (evicted == victims or may_differ),
            story=story,
        )
        if not evicted <= victims | others:
            tally.wrong.append(story)
        if not runs and case.chance(0.7):  # the rest are in the queue when the next pod comes
            batch.plane.delete(pods[case.name])


def test_the_victims_are_those_that_were_named(plane, tmp_path):
    tally = Tally("pods that may preempt")

    def play(seeds):
        cases = list(map(generated, seeds))
        with Batch(plane, tmp_path, "disruption") as batch:
            batch.create(*(case.objects for case in cases))
            for i in range(4 if WANTED else 2):
                batch.settle()
                play_round(batch, cases, f"new-{i}", tally)
        tally.show()

    in_batches(play, lambda: tally.played >= (WANTED or 120), 250 if WANTED else 60)
    tally.check("preempts", "blocked")


def test_a_victims_replacement_keeps_it_out_again(plane, tmp_path):
    """The victim's replacement takes the zone's other node, where the pod cannot follow it."""
    case = Case(0, nodes=(2, 2))
    for node in case.nodes:
        node["metadata"]["labels"][ZONE] = "a"
    space = {"namespace": case.name}
    filler = deployment("db", **space, nodeSelector={"case": case.name}, priorityClassName="low", **apart("db"))
    with Batch(plane, tmp_path, "deployment", "replicaset") as batch:
        batch.create([*case.objects, filler])
        batch.settle()
        (victim,) = batch.kubelet.pods(case.name)
        new = pod("new", **space, nodeSelector={HOSTNAME: victim["spec"]["nodeName"]}, **apart("db", ZONE))
        snapshot = batch.snapshots([case.name])[case.name]
        (said,) = answer("explain", batch.file("new", new), "--cluster", snapshot)["workloads"]
        batch.kubelet.dead = {victim["spec"]["nodeName"]}  # so that the victim takes its time to end
        batch.create([new])
        batch.settle()
        plane.http.delete(plane.url_of({**victim, "apiVersion": "v1", "kind": "Pod"}), json={"gracePeriodSeconds": 0})
        batch.restart()
        batch.settle()
        ends = {key_of(pod)[1].partition("-")[0]: has_node(pod) for pod in batch.kubelet.pods(case.name)}
    assert ends == {"db": True, "new": False}
    assert (said["verdict"], said["atRisk"]) == ("unknown", True)
