"""What the kubelets and a CSI attacher would do, for nodes that are only objects."""

import json
import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import count

from tests.support.control_plane import session

PROBE = "probe"  # a pod of this name is no progress
_ENDLESS = 100  # pods that end in one namespace
_ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"
_MERGE = {"Content-Type": "application/merge-patch+json"}


def key_of(obj):
    return obj["metadata"]["namespace"], obj["metadata"]["name"]


def readiness(ready):
    return {"conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": "2026-01-01T00:00:00Z"}]}


class Kubelet:
    """Starts each pod that gets a node, and confirms the end of each that is deleted, unless its node is `dead`.

    With `attaches`, a pod starts only once its node has its disks. Preemption can go round for ever. In such a
    namespace it stops confirming, so that the batch comes to rest.
    """

    def __init__(self, plane, *, attaches=False):
        self._plane, self._http = plane, session(plane.dir / "ca.crt")
        self._http.headers.update(plane.http.headers)
        self._pods, self._handled, self._starts = {}, set(), count()
        self._ended, self._attached, self._volumes, self._attaches = Counter(), set(), {}, attaches
        self._stopped, self._fault, self._lock = False, None, threading.Lock()
        self.dead, self.last_change = set(), time.monotonic()
        watches = [("/api/v1/pods", self._see_pod), *[(_ATTACHMENTS, self._see_attachment)] * attaches]
        self._threads = [threading.Thread(target=self._watch, args=args, daemon=True) for args in watches]
        for thread in self._threads:
            thread.start()

    def close(self):
        self._stopped = True
        for thread in self._threads:
            thread.join()

    def pods(self, namespace=None):
        """As they were last seen."""
        if self._fault:
            raise self._fault
        spaces = list(self._pods) if namespace is None else [namespace]
        return [pod for space in spaces for pod in list(self._pods.get(space, {}).values())]

    def is_endless(self, namespace):
        return self._ended[namespace] >= _ENDLESS

    def _watch(self, path, see):
        url, http = self._plane.url + path, session(self._plane.dir / "ca.crt")
        http.headers.update(self._plane.http.headers)
        try:
            listed = http.get(url).json()
            version = listed["metadata"]["resourceVersion"]
            for obj in listed["items"]:
                with self._lock:
                    see("ADDED", obj)
            while not self._stopped:
                params = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 1}
                with http.get(url, params=params, stream=True) as response:
                    for line in response.iter_lines(chunk_size=None):
                        event = json.loads(line)
                        assert event["type"] != "ERROR", event
                        version = event["object"]["metadata"]["resourceVersion"]
                        with self._lock:
                            see(event["type"], event["object"])
        except Exception as fault:
            self._fault = fault

    def _see_attachment(self, change, attachment):
        node, volume = attachment["spec"]["nodeName"], attachment["spec"]["source"]["persistentVolumeName"]
        if change == "DELETED":
            self._attached.discard((node, volume))
        elif attachment["status"]["attached"]:
            self._attached.add((node, volume))
            for pod in self.pods(node.partition("-")[0]):
                self._step(pod)
        else:
            url = f"{self._plane.url}{_ATTACHMENTS}/{attachment['metadata']['name']}/status"
            self._http.patch(url, json={"status": {"attached": True}}, headers=_MERGE)
        self.last_change = time.monotonic()

    def _see_pod(self, change, pod):
        namespace, name = key_of(pod)
        if name == PROBE:
            return
        pods = self._pods.setdefault(namespace, {})
        before = pods.pop(name, None) if change == "DELETED" else pods.get(name)
        if change != "DELETED":
            pods[name] = pod
            self._step(pod)
        # The scheduler rewords its refusal as other cases' nodes fill, which is no progress.
        if change != "MODIFIED" or pod["spec"].get("nodeName") or not before or _progress(before) != _progress(pod):
            self.last_change = time.monotonic()

    def _step(self, pod):
        (namespace, name), metadata, node = key_of(pod), pod["metadata"], pod["spec"].get("nodeName")
        url = f"{self._plane.url}/api/v1/namespaces/{namespace}/pods/{name}"
        step = metadata["uid"], "deletionTimestamp" in metadata
        if not node or node in self.dead or step in self._handled:
            return
        if "deletionTimestamp" in metadata:
            if not self.is_endless(namespace):
                self._http.delete(url, json={"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
            self._ended[namespace] += 1
        elif pod["status"]["phase"] == "Pending":
            if self._attaches and not all((node, volume) in self._attached for volume in self._volumes_of(pod)):
                return
            started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=next(self._starts))
            status = {"phase": "Running", "startTime": f"{started:%Y-%m-%dT%H:%M:%SZ}", **readiness(True)}
            # A deleted pod keeps its disks only while a container is said to run.
            status["containerStatuses"] = [
                {"name": container["name"], "state": {"running": {}}} for container in pod["spec"]["containers"]
            ]
            self._http.patch(f"{url}/status", json={"metadata": {"uid": step[0]}, "status": status}, headers=_MERGE)
        self._handled.add(step)

    def _volumes_of(self, pod):
        for volume in pod["spec"].get("volumes", ()):
            key = key_of(pod)[0], volume["persistentVolumeClaim"]["claimName"]
            if key not in self._volumes:
                url = "{}/api/v1/namespaces/{}/persistentvolumeclaims/{}".format(self._plane.url, *key)
                self._volumes[key] = self._http.get(url).json()["spec"]["volumeName"]
            yield self._volumes[key]


def _progress(pod):
    return bool(pod["status"].get("conditions")), pod["status"].get("nominatedNodeName")
