"""berth's node sets and scores beside the real kube-scheduler's, on generated clusters, in each version."""

import json
import os
import re
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.explaining import feasible, mounting
from tests.support.generated import NAMESPACES, Generator, bound, csi_node, fixtures, named, storage_class
from tests.support.objects import claim, expr, node, pod, required, term, volume
from tests.support.process import NEWEST, berth, until
from webhook.forecast import explain, state_of
from webhook.manifests.snapshot import load_snapshot
from webhook.model.annotations import MIGRATED_PLUGINS
from webhook.model.disks import csi_driver
from webhook.policy import Policy, parse_policy
from webhook.scheduling.controllers import workload_of
from webhook.scheduling.plugins.attach_detach import attached_to, single_node_disks
from webhook.scheduling.plugins.inter_pod_affinity import InterPodAffinity
from webhook.scheduling.plugins.node_affinity import NodeAffinity
from webhook.scheduling.plugins.node_software import NodeSoftware
from webhook.scheduling.simulate.verdict.judge import judge
from webhook.scheduling.simulate.work import Ask, Work

PODS = int(os.environ.get("BERTH_DIFFERENTIAL_PODS", "0"))
PER_CLUSTER = 200
PRIORITIES = {"low": -10, "high": 10}
KINDS = (
    "nodes,pods,namespaces,limitranges,runtimeclasses,priorityclasses,pv,pvc,storageclasses,"
    "csinodes,csidrivers,csistoragecapacities,volumeattachments"
)
FILTERS = {
    *("node-label", "node-affinity", "cordon", "taint", "resource", "host-port"),
    *("pod-affinity", "anti-affinity", "repelled", "spread"),
    *("volume-affinity", "volume-zone", "unbound-claim", "selected-node", "attach-limit"),
    *("claim", "waiting", "claim-in-use", "disk-in-use"),
}


@pytest.fixture(scope="module")
def plane(each_plane):
    classes = [named("scheduling.k8s.io/v1", "PriorityClass", name, value=n) for name, n in PRIORITIES.items()]
    for obj in (*fixtures(), *classes):
        each_plane.create(obj)
    return each_plane


@pytest.fixture(scope="module")
def extender():
    """Hears which nodes passed every filter, and answers with none, so that nothing binds."""
    passed = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            passed[asked["Pod"]["metadata"]["name"]] = sorted(asked["NodeNames"])
            body = b'{"NodeNames": []}'
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"urlPrefix": f"http://127.0.0.1:{server.server_port}", "filterVerb": "filter"}, passed
        server.shutdown()


@contextmanager
def populated(plane, objects):
    """Afterwards they are gone, and so is every pod."""
    for obj in objects:
        plane.create(obj)
        if "status" in obj and obj["kind"] != "Node":
            plane.patch(obj, {"status": obj["status"]}, "status")
    held = [obj for obj in objects if "finalizers" in obj["metadata"]]
    for obj in held:
        plane.delete(obj)
    yield
    classes = [obj for obj in objects if obj["kind"] == "StorageClass"]  # one by one, to keep those that last
    for obj in classes:
        plane.delete(obj)
    for obj in held:
        plane.patch(obj, {"metadata": {"finalizers": None}})
    for version, kind in {(obj["apiVersion"], obj["kind"]) for obj in objects if obj not in classes} | {("v1", "Pod")}:
        for space in NAMESPACES:
            url = plane.url_of({"apiVersion": version, "kind": kind, "metadata": {"namespace": space}}, named=False)
            assert plane.http.delete(url, params={"gracePeriodSeconds": 0}).ok


def snapshot(plane, path, *, by_kubectl):
    if by_kubectl:
        done = plane.kubectl("get", KINDS, "--all-namespaces", "--output=json")
    else:
        done = berth("snapshot", "--kubeconfig", plane.kubeconfig)
        assert done.returncode == 0, done.stderr
    path.write_text(done.stdout)
    return load_snapshot(str(path))


def untried(plane):
    waiting = plane.http.get(f"{plane.url}/api/v1/pods", params={"fieldSelector": "spec.nodeName="}).json()["items"]
    return [entry for entry in waiting if not entry["status"].get("conditions")]


@contextmanager
def filtering(plane, extender):
    """A scheduler that tries each pod once, and neither binds nor preempts."""
    profile = {"schedulerName": "default-scheduler", "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}
    scheduler = plane.start_scheduler(
        extenders=[{**extender[0], "nodeCacheCapable": True}],
        profiles=[profile],
        podInitialBackoffSeconds=600,
        podMaxBackoffSeconds=600,
    )

    def node_sets(pods):
        extender[1].clear()
        for made in pods:
            plane.create(made)
        until(lambda: not untried(plane), "the scheduler to try every pod", 240)
        return [extender[1].get(pod["metadata"]["name"], []) for pod in pods]

    try:
        yield node_sets
    finally:
        scheduler.kill()


def at_version_of(plane, **keys):
    """A list by kubectl does not give it, since these nodes have no kubelet."""
    return parse_policy({"kubernetesVersion": plane.version, **keys})


def explained_alone(pods, cluster, policy):
    return [explain([pod], cluster, policy)[0] for pod in pods]


def names_in(ranking):
    return sorted(score.node.name for score in ranking)


def agrees(state, entry, said, real):
    """The reasons, the nodes that placement would take, and the verdict each come by a way of their own."""
    outcome = judge(state, workload_of(entry, "default"), Ask(Work()))
    if names_in(said.ranking) != real:
        return False
    if any(reason.kind == "waiting" for reason in said.filters):  # then it is placed, and called unknown
        return outcome.verdict != "fits"
    if feasible(state, entry) != real:
        return False
    # The scheduler passes such a pod, and the volume controller then never binds its claim.
    if any("lacks its accessModes" in doubt.message for doubt in outcome.uncertainties):
        return outcome.verdict != "fits"
    # Nor does it mind that a ReadWriteOnce disk is attached to another node, where the pod could not start.
    usable = set(real)
    for use in single_node_disks(state, outcome.pods[0]):
        usable &= set(state.nodes.names(attached_to(state, use)) or real)
    # Nor that a node's CSINode lacks the claim's driver.
    usable &= set(state.nodes.names(NodeSoftware(outcome.now.cycle).pinned(outcome.pods[0])))
    if not usable:
        return outcome.verdict != "fits"
    if outcome.verdict == "unknown":
        return bool(outcome.shared_disk) and len(real) > 1
    return outcome.verdict == "fits" and (usable == set(real) or outcome.at_risk)


def test_node_sets_match_the_real_scheduler(plane, extender, tmp_path):
    count = PODS or (1200 if plane.version == NEWEST else 400)
    wrong, deciding, sizes = [], Counter(), Counter()
    for seed in range(-(-count // PER_CLUSTER)):
        generator, by_kubectl = Generator(seed if plane.version == NEWEST else f"{plane.version}-{seed}"), seed % 2
        with populated(plane, generator.cluster()):
            cluster = snapshot(plane, tmp_path / f"cluster-{seed}.json", by_kubectl=by_kubectl)
            pods = [generator.pod(f"new-{seed}-{i}") for i in range(PER_CLUSTER)]
            with filtering(plane, extender) as node_sets:
                theirs = node_sets(pods)
        policy = at_version_of(plane) if by_kubectl else Policy()
        state = state_of(cluster, policy)
        for their, said, real in zip(pods, explained_alone(pods, cluster, policy), theirs, strict=True):
            if not agrees(state, their, said, real):
                name, ours = their["metadata"]["name"], f"{names_in(said.ranking)} {said.verdict}"
                wrong.append(f"{name} on cluster-{seed}.json: the scheduler {real}, berth {ours}")
                (tmp_path / f"{name}.json").write_text(json.dumps(their))
                print(wrong[-1], flush=True)
            deciding.update({reason.kind for reason in said.filters if reason.only})
            sizes["some" if real else "none"] += 1
    print(f"\n{plane.version}: {sizes.total()} pods, {len(wrong)} differ; nodes pass for {sizes['some']}")
    print(f"decided by {dict(deciding)}")
    assert not wrong, f"the pods and their clusters are in {tmp_path}"
    assert sizes.total() >= count
    assert sizes["some"] > count / 3
    if count >= 1200:
        assert set(deciding) == FILTERS, "each filter must be all that removes some node"


def test_nominated_pods_hold_their_room_against_equal_and_lower_priorities(plane, extender, tmp_path):
    """Without terms between pods: berth takes a nominated pod to be on its node, and the scheduler only half does."""
    generator = Generator("nominated")
    objects = generator.cluster()
    waiting = [generator.unrelated_pod(f"nominated-{i}") for i in range(len(generator.nodes) * 2)]
    for entry in waiting:
        entry["spec"].pop("volumes", None)
        entry["spec"].update(generator.choice([{}, *({"priorityClassName": name} for name in PRIORITIES)]))
    pods = [generator.unrelated_pod(f"new-{i}") for i in range(max(60, PODS // 20))]
    with populated(plane, objects), filtering(plane, extender) as node_sets:
        before = snapshot(plane, tmp_path / "before.json", by_kubectl=True)
        node_sets(waiting)
        for entry in waiting:  # only now, since a failed attempt clears it
            plane.patch(entry, {"status": {"nominatedNodeName": generator.choice(generator.nodes)}}, "status")
        cluster = snapshot(plane, tmp_path / "cluster.json", by_kubectl=True)
        theirs = node_sets(pods)
    with_them, without = (explained_alone(pods, entry, at_version_of(plane)) for entry in (cluster, before))
    changed = sum(names_in(said.ranking) != real for said, real in zip(without, theirs, strict=True))
    print(f"\n{plane.version}: {len(pods)} pods beside {len(waiting)} nominated ones, which matter to {changed}")
    assert [names_in(said.ranking) for said in with_them] == theirs
    assert changed > len(pods) / 10


# Each in-tree plugin: its source, and the first version in which that counts against its CSI driver's limit.
IN_TREE = {
    "aws-ebs": ({"awsElasticBlockStore": {"volumeID": "vol-1"}}, "1.30"),
    "gce-pd": ({"gcePersistentDisk": {"pdName": "disk"}}, "1.30"),
    "cinder": ({"cinder": {"volumeID": "disk"}}, "1.30"),
    "portworx-volume": ({"portworxVolume": {"volumeID": "disk"}}, "1.31"),
    "vsphere-volume": ({"vsphereVolume": {"volumePath": "[store] disk.vmdk"}}, None),
    "azure-file": ({"azureFile": {"secretName": "key", "shareName": "share"}}, None),
}


def test_in_tree_volumes_count_against_attach_limits_as_in_the_real_scheduler(plane, extender, tmp_path):
    plugins = [f"kubernetes.io/{name}" for name in IN_TREE]
    migrated = {"annotations": {MIGRATED_PLUGINS: ",".join(plugins)}}
    objects = [node("full"), csi_node("full", dict.fromkeys(map(csi_driver, plugins), 0), metadata=migrated)]
    pods, expected = [], []
    for name, (source, since) in IN_TREE.items():
        objects += bound(f"{name}-bound", volume(name, source=source), "shop")
        objects += [storage_class(name, f"kubernetes.io/{name}"), claim(name, namespace="shop", storageClassName=name)]
        specs = [{"volumes": [{"name": "disk", **source}]}, mounting(f"{name}-bound"), mounting(name)]
        pods += [pod(f"{name}-{i}", namespace="shop", **spec) for i, spec in enumerate(specs)]
        expected += [[] if since and plane.version >= since else ["full"]] * len(specs)
    with populated(plane, objects), filtering(plane, extender) as node_sets:
        cluster = snapshot(plane, tmp_path / "cluster.json", by_kubectl=True)
        assert node_sets(pods) == expected
    assert [names_in(said.ranking) for said in explained_alone(pods, cluster, at_version_of(plane))] == expected


def test_the_oldest_schedulers_own_limit_for_in_tree_disks_gives_no_false_fit(plane, extender, tmp_path):
    disks = [{"name": f"d{i}", "gcePersistentDisk": {"pdName": f"d{i}"}} for i in range(17)]
    pods = [pod(f"with-{count}", namespace="shop", volumes=disks[:count]) for count in (8, 17)]
    with populated(plane, [node("n1")]), filtering(plane, extender) as node_sets:
        cluster = snapshot(plane, tmp_path / "cluster.json", by_kubectl=False)
        theirs = node_sets(pods)
    ours = [said.verdict for said in explained_alone(pods, cluster, Policy())]
    limited = plane.version == "1.30"
    assert (theirs, ours) == ([["n1"], [] if limited else ["n1"]], ["fits", "unknown" if limited else "fits"])


def test_a_term_with_a_bad_label_value_matches_no_node_where_it_is_stored(plane, extender, tmp_path):
    bad, sound = term(expr("pool", "NotIn", "a b")), term(expr("disk", "Exists"))
    pods = [pod(f"with-{n}", namespace="shop", affinity=required(*[bad, sound][:n])) for n in (1, 2)]
    is_stored = plane.post(pods[0], dry_run=True).ok
    with populated(plane, [node("n1"), node("n2", labels={"disk": "ssd"})]), filtering(plane, extender) as node_sets:
        cluster = snapshot(plane, tmp_path / "cluster.json", by_kubectl=True)
        theirs = node_sets(pods) if is_stored else [[], []]
    assert [names_in(said.ranking) for said in explained_alone(pods, cluster, at_version_of(plane))] == theirs
    assert theirs[1] == (["n2"] if plane.version < "1.33" else [])


def plugin_scores(cluster, obj, ranking, policy):
    state = state_of(cluster, policy)
    template, nodes, found = workload_of(obj, "default").template(state), [score.node for score in ranking], {}
    for plugin in (NodeAffinity, InterPodAffinity):
        scores = plugin.score(state, template, nodes) or [0] * len(nodes)
        found |= {(plugin.__name__, node.name): score for node, score in zip(nodes, scores, strict=True)}
    for entry, total in ranking:
        assert total == 2 * (found["NodeAffinity", entry.name] + found["InterPodAffinity", entry.name])
    return found


@pytest.mark.parametrize("hard_weight", [1, 40])
def test_scores_match_the_real_scheduler(plane, tmp_path, hard_weight):
    generator, compared = Generator(f"scores-{hard_weight}"), Counter()
    arguments = {"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": hard_weight}}
    profile = {"schedulerName": "default-scheduler", "pluginConfig": [arguments]}
    policy = at_version_of(plane, hardPodAffinityWeight=hard_weight)
    with populated(plane, generator.cluster()):
        cluster = snapshot(plane, tmp_path / "snapshot.json", by_kubectl=True)
        scheduler = plane.start_scheduler("--vmodule=schedule_one=10", profiles=[profile])
        scheduler.log.write_text("")  # of the schedulers before it
        try:
            expected = {}
            for i in range(50):
                # Each pod stays where it lands, so that later ones meet its terms.
                entry = generator.choosy_pod(f"new-{i}")
                (said,) = explain([entry], cluster, policy)
                if len(said.ranking) > 1:
                    expected[f"new-{i}"] = plugin_scores(cluster, entry, said.ranking, policy)
                    plane.create(entry)
                    assert plane.node_of(entry)
                    cluster.put("Pod", plane.get(entry))
        finally:
            scheduler.stop()
    pattern = r'"Plugin scored node for pod" pod="\w+/(\S+)" plugin="(\w+)" node="(\w+)" score=(\d+)'
    real = {found[:3]: int(found[3]) for found in re.findall(pattern, scheduler.log.read_text())}
    for name, scores in expected.items():
        for (plugin, host), ours in scores.items():
            assert 2 * ours == real.get((name, plugin, host), 0), (name, plugin, host)
            compared[plugin] += 0 < ours < 100
    assert min(compared.values()) > 0
    assert compared.total() > 30
