"""Each answer of `berth capacity` is carried out under the real controllers, and every pod must then run."""

import copy
import os
from collections import Counter

from tests.e2e.played.test_disruptions import CONTROLLERS, CORDONED, DOWN, as_object, owner_kind, set_spec
from tests.support.played.batch import Batch, answer, by_app, command_line, has_node, in_batches, is_going, runs
from tests.support.played.kubelet import key_of
from tests.support.played.sizing import Sizing
from webhook.model.labels import HOSTNAME

WANTED = int(os.environ.get("BERTH_DIFFERENTIAL_PLANS", "0"))
UNCORDONED = {"unschedulable": None, "taints": None}


def generated(seed):
    case = Sizing(seed)
    for obj in case.objects:
        if obj["kind"] == "PersistentVolumeClaim":
            del obj["metadata"]["annotations"]  # the real controller binds it
    return case


def add_nodes(batch, case, said):
    """They come cordoned, so that their DaemonSets' pods are there first, as on a node that is not yet Ready."""
    known, added = {obj["metadata"]["name"]: obj for obj in (*case.nodes, *case.models)}, []
    for like in (entry["like"] for entry in said["add"] for _ in range(entry["nodes"])):
        new = copy.deepcopy(known[like]) | {"spec": CORDONED}
        new["metadata"]["name"] = new["metadata"]["labels"][HOSTNAME] = f"{case.name}-new{len(added)}"
        new["metadata"]["annotations"] = case.nodes[0]["metadata"]["annotations"]
        added.append(new)
    case.nodes += added
    return added


def drain(batch, names):
    """Evicts as kubectl does. Returns the namespaces in which it would hang."""
    left = [pod for pod in batch.kubelet.pods() if pod["spec"].get("nodeName") in names and not is_going(pod)]
    left = [pod for pod in left if owner_kind(pod) != "DaemonSet"]

    def evict():
        left[:] = [
            pod for pod, refused in zip(left, batch.each(batch.is_refused_eviction, left), strict=True) if refused
        ]

    set_spec(batch, names, CORDONED)
    batch.settle(evict)
    if left:
        batch.come_to_rest(evict)
    return {key_of(pod)[0] for pod in left}


def remove(batch, names):
    for name in names:
        batch.plane.delete({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
    batch.each(batch.plane.delete, [as_object(p) for p in batch.kubelet.pods() if p["spec"].get("nodeName") in names])


def wanted_pods(case):
    workloads = (obj for obj in (*case.objects, *case.inputs) if obj["kind"] in ("Deployment", "StatefulSet", "Pod"))
    return {
        (name := obj["metadata"]["name"]): case.peaks.get(name, obj["spec"].get("replicas", 1)) for obj in workloads
    }


def carry_out(batch, cases, seen, wrong):
    files = batch.snapshots(case.name for case in cases)
    args = {case.name: ["capacity", "--cluster", files[case.name], *case.flags(batch.file)] for case in cases}
    said = {name: answer(*asked) for name, asked in args.items()}
    # A disk that two replicas share keeps one from starting, whatever nodes there are.
    excused = {
        case.name: set(by_app(p for p in batch.kubelet.pods(case.name) if has_node(p) and not runs(p)))
        for case in cases
    }
    added = [new for case in cases for new in add_nodes(batch, case, said[case.name])]
    batch.create(*([new] for new in added))
    batch.settle()
    set_spec(batch, [new["metadata"]["name"] for new in added], UNCORDONED)
    batch.come_to_rest()
    batch.create(*(case.inputs for case in cases))
    batch.settle()
    set_spec(batch, [name for case in cases if case.chance(0.5) for name in said[case.name]["remove"]], CORDONED)
    hung = set()
    for step in range(max(len(plan["remove"]) for plan in said.values())):
        hung |= drain(batch, {name for plan in said.values() for name in plan["remove"][step : step + 1]})
    remove(batch, {name for plan in said.values() for name in plan["remove"]})
    for case in cases:
        for obj in (
            obj for obj in case.objects if obj["kind"] == "Deployment" and obj["metadata"]["name"] in case.peaks
        ):
            batch.plane.patch(obj, {"spec": {"replicas": case.peaks[obj["metadata"]["name"]]}})
    batch.come_to_rest()

    def short(case, dead=()):
        has = by_app(pod for pod in batch.kubelet.pods(case.name) if runs(pod) and pod["spec"]["nodeName"] not in dead)
        named = excused[case.name] | {workload["name"] for workload in said[case.name]["unplaced"]}
        return {app for app, count in wanted_pods(case).items() if has[app] < count and app not in named}

    for case in cases:
        plan = said[case.name]
        if plan["add"] or plan["remove"]:  # to change nothing proves little
            seen.update(
                ["played", case.mode, plan["certainty"], *(key for key in ("add", "remove", "unplaced") if plan[key])]
            )
        if case.name in hung or short(case):
            wrong.append(f"{command_line(args[case.name])}: {'a drain hung' if case.name in hung else short(case)}")
    surviving = [case for case in cases if case.mode == "zone"]
    dead = {name for case in surviving for name in case.node_names(case.pick(*case.zones))}
    dead -= {name for plan in said.values() for name in plan["remove"]}
    lose(batch, dead)
    for case in surviving:
        notes = " ".join(said[case.name]["notes"])
        bare = {obj["metadata"]["name"] for obj in case.objects if obj["kind"] == "Pod"}
        if lost := {app for app in short(case, dead) - bare if f"{case.name}/{app}" not in notes}:
            wrong.append(f"{command_line(args[case.name])}: without a zone, {lost}")


def lose(batch, dead):
    """Someone deletes the dead nodes' pods, so that StatefulSets recover too."""
    batch.pause_scheduler()
    set_spec(batch, dead, {"taints": DOWN["taints"][:1]})
    pods = [
        pod for pod in batch.kubelet.pods() if pod["spec"].get("nodeName") in dead and owner_kind(pod) != "DaemonSet"
    ]
    batch.each(batch.plane.delete, map(as_object, pods))
    batch.restart()
    batch.come_to_rest()


def test_every_pod_runs_once_a_plan_is_carried_out(plane, tmp_path):
    seen, wrong = Counter(), []

    def play(seeds):
        cases = list(map(generated, seeds))
        with Batch(plane, tmp_path, *CONTROLLERS) as batch:
            batch.create(*(case.objects for case in cases))
            batch.come_to_rest()
            carry_out(batch, cases, seen, wrong)
        print(*wrong, dict(sorted(seen.items())), sep="\n", flush=True)

    in_batches(play, lambda: seen["played"] >= (WANTED or 1), 120 if WANTED else 24)
    assert wrong == []
    assert all(seen[kind] for kind in ("add", "remove", "shrink", "replace"))
