"""Requests through the API server, for tests that put the install under a fault."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import requests
from cryptography import x509

from tests.support.control_plane import session
from tests.support.objects import node, pod, repels
from tests.support.process import until
from webhook.model.labels import HOSTNAME, INSTANCE_TYPE, ZONE

CHECKED = pod(affinity=repels("web", HOSTNAME))
HARMFUL = pod(affinity=repels("web", ZONE, namespaceSelector={}))


def create(plane, obj=CHECKED):
    with session(plane.dir / "ca.crt") as http:
        url, headers = plane.url_of(obj, named=False), plane.http.headers
        return http.post(url, json=obj, params={"dryRun": "All"}, headers=headers, timeout=60)


def burst(plane, count):
    """The failures among so many creates at once."""
    with ThreadPoolExecutor(count) as pool:
        return [answer.text for answer in pool.map(lambda _: create(plane), range(count)) if not answer.ok]


@contextmanager
def steady_creates(plane):
    """Fails if one create inside the block does."""
    done = threading.Event()

    def stream():
        answers = []
        while not done.wait(0.02) or len(answers) < 10:
            answers.append(create(plane))
        return [answer.text for answer in answers if not answer.ok]

    with ThreadPoolExecutor(3) as pool:
        streams = [pool.submit(stream) for _ in range(3)]
        try:
            yield
        finally:
            done.set()
    assert [failure for stream in streams for failure in stream.result()] == []


def serving(plane):
    def denied():
        try:
            return "[anti-affinity-all-namespaces]" in create(plane, HARMFUL).text
        except requests.RequestException:
            return False

    until(denied, "berth to be called")


def certificate_of(replica):
    with replica.connect() as sock:
        return x509.load_der_x509_certificate(sock.getpeercert(binary_form=True))


def limit_of_a_new_node(plane, name):
    plane.create(node(name, labels={INSTANCE_TYPE: "small"}))
    driver = {"name": "ebs.csi.aws.com", "nodeID": name, "allocatable": {"count": 25}}
    csi_node = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": name},
        "spec": {"drivers": [driver]},
    }
    return lambda: plane.create(csi_node, dry_run=True)["spec"]["drivers"][0]["allocatable"]["count"]


def padded(obj):
    """With 1.4 MB that the API server sends as 8.4 MB."""
    spec = obj["spec"].get("template", obj)["spec"]
    spec["containers"][0]["env"] = [{"name": "PADDING", "value": "<" * 1_400_000}]
    return obj
