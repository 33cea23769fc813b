"""A batch of cases on one control plane. Each has a namespace, and nodes and volumes whose names begin with its own."""

import gc
import io
import json
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from itertools import count

from tests.support.objects import pod
from tests.support.played.cases import priority_classes
from tests.support.played.kubelet import PROBE, Kubelet, key_of
from tests.support.process import berth, until
from webhook.cli.main import main

WANTED = int(os.environ.get("BERTH_DIFFERENTIAL_CASES", "0"))  # of each kind; `make differential` sets it
FIRST_SEED = int(os.environ.get("BERTH_DIFFERENTIAL_SEED", "0"))
ATTACH_DETACH = "persistentvolume-attach-detach"
_MOST_RESTARTS = 8  # twice the steps of the longest update. More than that is preemption that goes round for ever.
_QUIET = 1.6  # seconds. The scheduler's backoff is 1.


class Batch:
    """Use as a context manager. It leaves the control plane empty."""

    def __init__(self, plane, folder, *controllers):
        self.plane, self._folder, self.controllers = plane, folder, list(controllers)
        self._files, self._scheduler, self._manager = count(), None, None

    def __enter__(self):
        self.kubelet = Kubelet(self.plane, attaches=ATTACH_DETACH in self.controllers)
        self.create(priority_classes())
        self.restart()
        return self

    def __exit__(self, *_):
        self.kubelet.close()
        self.plane.reset()
        gc.collect()  # each `answer` freezes the heap, which keeps the collector from ever doing this itself

    def restart(self):
        """A new scheduler and controller manager try again at once all that the old ones had put off."""
        self.pause_scheduler()
        if self._manager:
            self._manager.kill()
        controllers = [f"{name}-controller" for name in self.controllers]
        self._manager = self.plane.start_controllers(*controllers)
        self._scheduler = self.plane.start_scheduler(podInitialBackoffSeconds=1, podMaxBackoffSeconds=1)
        self._await_scheduler()
        self._manager.wait_until(lambda: self._have_started(controllers), "the controllers to start")

    def pause_scheduler(self):
        if self._scheduler:
            self._scheduler.kill()

    def _await_scheduler(self):
        """Once it has refused a pod of the lowest priority, it has tried all that were in its queue."""
        probe = pod(PROBE, nodeSelector={"case": "none"}, priorityClassName="lowest")
        self.plane.create(probe)
        self.plane.node_of(probe)
        self.plane.delete(probe)

    def _have_started(self, controllers):
        log = self._manager.log.read_text().rpartition('"Starting" version=')[2]
        return log.count("Started controller") >= len(controllers) and "Caches are synced" in log

    def each(self, function, items):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(function, items))

    def create(self, *groups):
        """Each group's objects are created in order."""
        self.each(lambda objects: [self.plane.create(obj) for obj in objects], groups)

    def is_refused_eviction(self, pod):
        options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": key_of(pod)[1]}}
        url = self.plane.url_of({**pod, "apiVersion": "v1", "kind": "Pod"})
        response = self.plane.http.post(f"{url}/eviction", json=eviction | {"deleteOptions": options})
        assert response.status_code in (201, 404, 409, 429, 500), response.text
        return response.status_code in (429, 500)

    def settle(self, meanwhile=None):
        """Until no pod has changed for a while, and the scheduler has nothing left to try."""
        began = time.monotonic()

        def is_quiet():
            checked = time.monotonic()
            if meanwhile:
                meanwhile()
                time.sleep(0.3)
            if checked - max(began, self.kubelet.last_change) < _QUIET:
                return False
            self._await_scheduler()
            return self.kubelet.last_change < checked

        until(is_quiet, "the controllers to come to rest", 600)

    def come_to_rest(self, meanwhile=None):
        """Waits until a new scheduler and new controllers change nothing. It knows nothing of berth's answers.

        The scheduler misses some events, such as the end of a pod whose anti-affinity kept another out, and then tries
        again only after five minutes. An update can wait like that at each step.
        """
        self.settle(meanwhile)
        restarts = Counter()  # by namespace, those after which something moved
        while True:
            before = self._placed()
            self.restart()
            self.settle(meanwhile)
            moved = {namespace for namespace, *_ in before ^ self._placed()}
            restarts.update(moved)
            if all(restarts[namespace] > _MOST_RESTARTS for namespace in moved):
                return

    def _placed(self):
        return {(key_of(pod)[0], pod["metadata"]["uid"], runs(pod)) for pod in self.kubelet.pods() if has_node(pod)}

    def snapshots(self, names):
        """One file for each case, cut from what `berth snapshot` prints."""
        done = berth("snapshot", "--kubeconfig", self.plane.kubeconfig)
        assert done.returncode == 0, done.stderr
        whole, own, shared = json.loads(done.stdout), {}, []
        for obj in whole["items"]:
            metadata = obj["metadata"]
            if obj["kind"] in ("PriorityClass", "StorageClass"):
                shared.append(obj)
            else:
                name = obj["spec"]["nodeName"] if obj["kind"] == "VolumeAttachment" else metadata["name"]
                own.setdefault(metadata.get("namespace") or name.partition("-")[0], []).append(obj)
        return {name: self.file(name, {**whole, "items": shared + own[name]}) for name in names}

    def file(self, name, content):
        path = self._folder / f"{name}-{next(self._files)}.json"
        path.write_text(json.dumps(content))
        return path


def is_going(pod):
    return "deletionTimestamp" in pod["metadata"]


def has_node(pod):
    return bool(pod["spec"].get("nodeName")) and not is_going(pod)


def runs(pod):
    return has_node(pod) and pod["status"]["phase"] == "Running"


def by_app(pods):
    return Counter(pod["metadata"]["labels"]["app"] for pod in pods)


def answer(*args):
    """berth's JSON. In this process, since there are thousands of questions."""
    with redirect_stdout(io.StringIO()) as output:
        status = main([*map(str, args), "--format", "json"])
    gc.unfreeze()
    assert status in (0, 1), args
    return json.loads(output.getvalue())


def command_line(args):
    return " ".join(map(str, ("berth", *args)))


def in_batches(play, wanted, size):
    """Calls `play` with the seeds of one batch after another, until `wanted()` holds. No batch is played twice."""
    starts = count(FIRST_SEED, size)
    while not wanted():
        play(range(start := next(starts), start + size))
