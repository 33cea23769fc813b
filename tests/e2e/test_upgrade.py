"""From the last release to this one and back, while every kind of request must get the same answer.

`make test-upgrade` runs it for longer, in more ways, with every feature on, and on the oldest Kubernetes too.
"""

import os
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import yaml

from tests.support.control_plane import ControlPlane
from tests.support.installed import HelmInstall, Install, Replica
from tests.support.objects import expr, node, pod, required, term
from tests.support.process import NEWEST, OLDEST, ROOT, until
from tests.support.storage import ebs_volume
from tests.support.traffic import CHECKED, HARMFUL, create
from webhook import __version__
from webhook.model.labels import BETA_ZONE, REGION, ZONE
from webhook.volumes.topology import terms_of

RELEASED_COMMIT, RELEASED_VERSION = "afae0f6", "0.1.0"
IS_LONG = bool(os.environ.get("BERTH_LONG_UPGRADE"))
REPLICAS, CLIENTS, PAUSE = (2, 6, 5) if IS_LONG else (1, 1, 0.2)  # the long pause is the pods' preStop sleep
POLICY = {"zoneSpread": {"storageClasses": ["pool"]}, "scheduling": {"warnAtAdmission": True}} if IS_LONG else {}

# Runs the release whose source is the first argument, with its service account in the second.
_RELEASED_IN_A_POD = f"""import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
from webhook import __version__
from webhook.kube.connection import kubeconfig
assert __version__ == "{RELEASED_VERSION}"
kubeconfig.SERVICE_ACCOUNT = sys.argv.pop(1)
runpy.run_module("webhook", run_name="__main__")"""

HERE = {ZONE: "us-east-1a", REGION: "us-east-1"}
IN_ZONE = [term(expr(ZONE, "In", "us-east-1a"))]
# Each request, and a test of its answer. Together they reach both configurations, and both failure policies.
REQUESTS = {
    "a sound pod": (CHECKED, lambda answer: answer.ok),
    "an all-namespaces term": (HARMFUL, lambda answer: "[anti-affinity-all-namespaces]" in answer.text),
    "a contradiction": (
        pod(affinity=required(term(expr("a", "In", "1"), expr("a", "DoesNotExist")))),
        lambda answer: "[node-selector-unsatisfiable]" in answer.text,
    ),
    "an old label": (
        pod(nodeSelector={BETA_ZONE: "us-east-1a"}),
        lambda answer: answer.ok and "[deprecated-topology-label]" in answer.headers.get("Warning", ""),
    ),
    "a disk to confine": (ebs_volume(labels=HERE), lambda answer: answer.ok and _is_confined(answer.json())),
    "a confined disk with an old label": (
        ebs_volume(labels={BETA_ZONE: "us-east-1a"}, terms=IN_ZONE),
        lambda answer: answer.ok and _is_confined(answer.json()),
    ),
    "a disk in the wrong zone": (
        ebs_volume(labels=HERE, terms=[term(expr(ZONE, "In", "us-east-1b"))]),
        lambda answer: "[volume-topology-conflict]" in answer.text,
    ),
}


def _is_confined(volume):
    has_label = volume["metadata"]["labels"].get(ZONE) == "us-east-1a"
    return has_label and [f"{ZONE} In [us-east-1a]" in map(str, each.expressions) for each in terms_of(volume)] == [
        True
    ]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The source of the last release, from Git's history."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", RELEASED_COMMIT, "webhook", "deploy"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


@pytest.fixture(params=[NEWEST, OLDEST] if IS_LONG else [NEWEST])
def plane(request, tmp_path):
    if request.param == NEWEST:
        shared = request.getfixturevalue("shared_plane")
        yield shared
        shared.reset()
    else:
        with ControlPlane(tmp_path / "plane", version=request.param) as running:
            yield running


class ReplicaOfItsImage(Replica):
    def program(self):
        if self.container["image"] == f"berth:{RELEASED_VERSION}":
            return [sys.executable, "-c", _RELEASED_IN_A_POD, self.install.released, self.dir]
        return super().program()


class ByKubectl(Install):
    replica_type = ReplicaOfItsImage

    def __init__(self, plane, directory, released, *upgrade_flags):
        (directory / "policy.yaml").write_text(yaml.safe_dump(POLICY))
        super().__init__(plane, directory, "--policy", directory / "policy.yaml")
        self.flags += ("--backstop", "--attach-limits") if IS_LONG else ()
        self.released, self.apply_flags, self.source = released, upgrade_flags, released

    def apply(self):
        self.yaml = subprocess.check_output(
            [sys.executable, "-m", "webhook", "manifests", *self.flags], cwd=self.source, text=True
        )
        self.plane.kubectl("apply", "-f", "-", *self.apply_flags, stdin=self.yaml)

    def upgrade(self):
        self.source = ROOT
        self.apply()

    def roll_back(self):
        self.source = self.released
        self.apply()


class ByHelm(HelmInstall):
    replica_type = ReplicaOfItsImage

    def __init__(self, plane, directory, released, *flags):
        values = {"policy": POLICY, "backstop": IS_LONG, "attachLimits": IS_LONG}
        (directory / "values.yaml").write_text(yaml.safe_dump(values))
        super().__init__(plane, directory, f"--values={directory}/values.yaml", *flags)
        self.released, self.chart = released, released / "deploy/helm/berth"

    def upgrade(self):
        self.chart = HelmInstall.chart
        # 0.1.0's default has a tag, which `--reuse-values` would keep.
        self.change(*self.flags, *["--set=image=berth"] * ("--reuse-values" in self.flags))

    def roll_back(self):
        self.helm("rollback", "berth")
        self.yaml = self.helm("get", "manifest", "berth").stdout


WAYS = {"kubectl apply": (ByKubectl,), "helm": (ByHelm,)}
if IS_LONG:
    WAYS["kubectl apply --server-side"] = (ByKubectl, "--server-side")
    WAYS["helm --reuse-values"] = (ByHelm, "--reuse-values")
    WAYS["helm --server-side=false"] = (ByHelm, "--server-side=false")


def wrong_answers(plane):
    answers = {name: (create(plane, obj), is_right) for name, (obj, is_right) in REQUESTS.items()}
    return [
        (name, answer.json().get("message")) for name, (answer, is_right) in answers.items() if not is_right(answer)
    ]


@contextmanager
def load(plane):
    """Fails if any request inside the block gets a wrong answer."""
    done = threading.Event()

    def client():
        rounds = []
        while not done.wait(0 if IS_LONG else 0.2):
            rounds.append(wrong_answers(plane))
        return rounds

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        try:
            yield
        finally:
            done.set()
    rounds = [found for each in clients for found in each.result()]
    print(f"{len(rounds) * len(REQUESTS):,} requests")
    assert len(rounds) > CLIENTS
    assert Counter(wrong for found in rounds for wrong in found) == {}


def roll_out(install):
    """Replaces the replicas as the Deployment does: a new one is ready before an old one is told to stop."""
    time.sleep(PAUSE)  # the old replicas serve the new registration while the image is pulled
    for old in list(install.endpoints):
        install.scale_up(1)
        install.endpoints.remove(old)
        time.sleep(PAUSE)
        old.process.stop()
        assert old.process.popen.returncode == 0
    time.sleep(PAUSE)
    return {replica.container["image"] for replica in install.endpoints}


@pytest.mark.parametrize("way", WAYS)
def test_an_upgrade_and_a_rollback_give_no_wrong_answer(plane, released, tmp_path, way):
    tool, *flags = WAYS[way]
    plane.create(node("n1", labels=HERE))
    with tool(plane, tmp_path, released, *flags) as install:
        install.scale_up(REPLICAS)
        until(lambda: not wrong_answers(plane), "the last release to answer")
        before = install.bundles()
        with load(plane):
            install.upgrade()
            assert roll_out(install) == {f"berth:{__version__}"}
            assert set(install.bundles().values()) == set(before.values())  # the new webhooks have the same CA
            install.roll_back()
            assert roll_out(install) == {f"berth:{RELEASED_VERSION}"}
        assert set(install.bundles().values()) == set(before.values())
