"""Forks, and the index that watches keep current, each against an index built afresh."""

import random

import pytest

from tests.support import objects
from tests.support.explaining import apart, cluster_of, daemon_set, feasible, nodes_in, running, state_with, wants
from tests.support.generated import TAINTS, Generator, fixtures
from tests.support.objects import deployment
from webhook.model.cluster import key_of
from webhook.policy.scheduling import SchedulingPolicy, Taint
from webhook.scheduling.controllers import workload_of
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.report.reasons import reasons_for
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.copy_on_write import CopyOnWrite, copy_of_large_set
from webhook.scheduling.state.index import ClusterIndex
from webhook.scheduling.state.nodes import UNSCHEDULABLE


def answers(state, pods):
    """For each pod, the nodes that pass, and those that each constraint removes."""
    found = []
    for obj in pods:
        workload = workload_of(obj, "default")
        template = workload.template(state)
        reasons = reasons_for(new_cycle(state, template), workload.next_pod(state, template))
        found.append(
            (feasible(state, obj), sorted((reason.kind, state.nodes.names(reason.removes)) for reason in reasons))
        )
    return found


def change(generator, state, objects):
    """One change of any kind, to the state and to the objects that it stands for."""
    action = generator.choice(("cordon", "taint", "add node", "remove node", "remove pod", "add pod", "volume"))
    node = generator.choice(sorted(state.nodes.by_name))
    bit, stored = state.nodes.named(node), objects["Node", "", node]
    if action in ("cordon", "taint"):
        taint = UNSCHEDULABLE if action == "cordon" else Taint(**{"value": "", **generator.choice(TAINTS[:3])})
        spec = {**stored["spec"], "taints": [*stored["spec"].get("taints", ()), taint._asdict()]}
        objects["Node", "", node] = {**stored, "spec": spec | ({"unschedulable": True} if action == "cordon" else {})}
        state.cordon(bit) if action == "cordon" else state.taint(bit, taint)
    elif action == "add node":
        added = generator.node(f"added-{generator.random()}")
        objects["Node", *key_of(added)] = state.add_nodes([added])[0].obj
    elif action == "remove node" and len(state.nodes.by_name) > 3:
        for key in [("Node", "", node), *(("Pod", *pod.key) for pod in state.pods.on(node))]:
            del objects[key]
        state.remove_nodes(bit)
    elif action == "volume":
        added = generator.free_volume(f"free-{generator.randrange(16)}")
        objects["PersistentVolume", *key_of(added)] = added
        state.put(added)
    elif pods := sorted(state.pods.on(node), key=str):
        pod = generator.choice(pods)
        state.remove_pod(pod)
        obj = objects.pop(("Pod", *pod.key))
        if action == "add pod":
            other = generator.choice(sorted(state.nodes.by_name))
            objects["Pod", *pod.key] = {**obj, "spec": {**obj["spec"], "nodeName": other}}
            state.add_pod(pod.on(other))


@pytest.mark.parametrize("seed", range(4))
def test_forks_answer_as_a_rebuilt_index_does_and_leave_each_other_alone(seed):
    generator = Generator(seed)
    objects = {(obj["kind"], *key_of(obj)): obj for obj in [*fixtures(), *generator.cluster()]}
    pods = [generator.pod(f"new-{i}") for i in range(25)]
    family = [(state_with(objects.values()), objects)]
    before = answers(family[0][0], pods)
    for _ in range(5):
        parent, held = generator.choice(family)
        family.append((parent.fork(), dict(held)))
        for _ in range(5):
            change(generator, *family[-1])
        for _ in range(20):
            state, held = generator.choice(family[1:])  # a parent goes on changing after it has forked
            change(generator, state, held)
            answers(state, pods[:1])  # so that what it has worked out must be kept current
    for state, held in family[1:]:
        assert answers(state, pods) == answers(state_with(held.values()), pods) != before
    assert answers(family[0][0], pods) == before


def test_a_cordoned_nodes_pods_are_placed_again():
    state = state_with([*nodes_in("abc"), *running(deployment(replicas=2, **apart()), "n1", "n2")])
    fork = state.fork()
    fork.cordon(fork.nodes.named("n1"))
    (pod,) = fork.pods.on("n1")
    fork.delete_pod(pod)
    cycle = new_cycle(fork, pod.template)
    (node,) = cycle.feasible(pod)
    cycle.place(pod, node)
    assert [[len(entry.pods.on(f"n{i}")) for i in (1, 2, 3)] for entry in (state, fork)] == [[1, 1, 0], [0, 1, 1]]
    assert not state.nodes.cordoned


def test_a_long_line_of_forks_keeps_every_generation():
    chance, line = random.Random(1), [(CopyOnWrite(set).fork(), {})]
    for step in range(600):
        mapping, plain = line[-1]
        line.append((mapping.fork(), {key: set(value) for key, value in plain.items()}))
        mapping, plain = chance.choice(line[-3:])
        key = chance.randrange(200)
        mapping[key].add(step)
        plain.setdefault(key, set()).add(step)
    assert all(dict(mapping.entries()) == plain for mapping, plain in line)


@pytest.mark.parametrize("seed", range(5))
def test_an_index_kept_by_changes_equals_a_fresh_one(seed):
    generator = Generator(seed)
    cluster = cluster_of([*fixtures(), *generator.cluster()])
    index = ClusterIndex.of(cluster)
    cluster.listen(lambda kind, old, new: index.update(kind, key_of(new or old), new))
    for _ in range(3):
        changes = generator.cluster()
        for obj in generator.sample(changes, len(changes) // 2):
            if generator.chance(0.3):
                cluster.remove(obj["kind"], [key_of(obj)])
            else:
                cluster.put(obj["kind"], obj)
        kept, fresh = (ClusterState(entry, SchedulingPolicy()) for entry in (index, ClusterIndex.of(cluster)))
        pods = [generator.pod(f"new-{i}") for i in range(60)]
        assert [feasible(kept, obj) for obj in pods] == [feasible(fresh, obj) for obj in pods]
    for kind in ("Node", "Pod", "PersistentVolume", "CSINode", "VolumeAttachment"):
        cluster.remove(kind, list(cluster.objects(kind)))
    held = [index.nodes.by_name, index.nodes.labels, index.nodes.taints, index._reader._templates]
    held += [getattr(part, name) for part in (index.pods, index.storage) for name in part.__slots__]
    assert not any(held), "a long-running server must not keep what has gone"


def test_a_large_set_that_is_copied_in_part_holds_what_a_whole_copy_does():
    chance, lines = random.Random(1), [(set(range(100)), set(range(100)))]
    for _ in range(400):
        ours, plain = chance.choice(lines[-3:])
        ours, plain = copy_of_large_set(ours), set(plain)
        for item in chance.sample(range(200), 3):
            method = chance.choice(("add", "discard"))
            getattr(ours, method)(item), getattr(plain, method)(item)
        lines.append((ours, plain))
    assert all((sorted(ours), len(ours)) == (sorted(plain), len(plain)) for ours, plain in lines)


def test_free_resources_follow_the_index():
    index = state_with([*nodes_in("ab"), objects.pod("old", nodeName="n1", **wants(cpu="3"))]).index

    def free():
        state = ClusterState(index, SchedulingPolicy())
        return {name: amount for amount, nodes in state.free_levels("cpu").items() for name in state.nodes.names(nodes)}

    assert free() == {"n1": 5000, "n2": 8000}
    index.update("Pod", ("default", "new"), objects.pod("new", nodeName="n2", **wants(cpu="1")))
    index.update("Pod", ("default", "old"), None)
    assert free() == {"n1": 8000, "n2": 7000}
    index.update("Node", ("", "n2"), None)
    assert free() == {"n1": 8000}
    index.update("Node", ("", "n3"), objects.node("n3"))
    assert free() == {"n1": 8000, "n3": 8000}


def test_an_emptied_state_has_free_all_but_what_never_leaves():
    agent = running(daemon_set("agent", **wants(cpu="1")), "n1", "n2")
    state = state_with([*nodes_in("abc"), *agent, objects.pod("other", nodeName="n1", **wants(cpu="3"))])

    def free(of):
        emptied = of.emptied()
        return {name: amount for amount, nodes in emptied.free_levels("cpu").items() for name in of.nodes.names(nodes)}

    assert free(state) == {"n1": 7000, "n2": 7000, "n3": 8000}
    fork = state.fork()
    fork.delete_pod(next(iter(fork.pods.on("n2"))))
    fork.remove_nodes(fork.nodes.named("n3"))
    assert free(fork) == {"n1": 7000, "n2": 8000}
    state.index.update("Pod", key_of(agent[0]), None)
    assert free(ClusterState(state.index, SchedulingPolicy())) == {"n1": 8000, "n2": 7000, "n3": 8000}
