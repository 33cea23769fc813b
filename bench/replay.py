"""Serves a generated cluster to list-and-watch clients, since two cores cannot hold a real one of 150,000 pods."""

import json
import random
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import msgspec

from webhook.model.cluster import key_of
from webhook.model.resources import RESOURCES

CHANGES_A_SECOND = 50
_EVENTS_A_CHUNK = 10

# A generator holds millions of objects, and the garbage collector's searches through them take most of its time.
_WITHOUT_GC = "import gc, runpy, sys; gc.disable(); del sys.argv[0]; runpy.run_path(sys.argv[0], None, '__main__')"


def generate(generator, nodes, folder):
    """Returns the path of the cluster that it writes."""
    command = [sys.executable, "-c", _WITHOUT_GC, generator, str(nodes), folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Path(folder, "cluster.json")


class Replay(ThreadingHTTPServer):
    """`path` is a List with one object on each line. `stored` has the objects as they are now, by plural and key."""

    def __init__(self, path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.stored, self.sent, self.news = defaultdict(dict), defaultdict(list), threading.Condition()
        self.listed = {}  # of each plural, the version and the objects of its latest list
        self.expiries = 0
        self._replicas, self._dice = [], random.Random(1)
        with open(path, "rb") as lines:
            for line in (line.rstrip(b",\n") for line in lines):
                with suppress(msgspec.DecodeError):  # the first line and the last
                    obj = msgspec.json.decode(line)
                    self.stored[RESOURCES[obj["kind"]].plural][key_of(obj)] = line
                    if obj["kind"] == "Pod" and "pod-template-hash" in obj["metadata"]["labels"]:
                        self._replicas.append(key_of(obj))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def write_kubeconfig(self, path):
        cluster = {"name": "replay", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}
        context = {"name": "replay", "context": {"cluster": "replay"}}
        path.write_text(json.dumps({"clusters": [cluster], "contexts": [context], "current-context": "replay"}))
        return path

    def objects(self, plural):
        return map(msgspec.json.decode, list(self.stored[plural].values()))

    def send(self, change, obj):
        plural = RESOURCES[obj["kind"]].plural
        with self.news:
            obj["metadata"]["resourceVersion"] = str(len(self.sent[plural]) + 1)
            line = self.stored[plural][key_of(obj)] = msgspec.json.encode(obj)
            if change == "DELETED":
                del self.stored[plural][key_of(obj)]
            self.sent[plural].append(b'{"type": "%s", "object": %s}\n' % (change.encode(), line))
            self.news.notify_all()

    def expire(self):
        """Ends every watch with 410 Gone, so that its client lists again."""
        with self.news:
            self.expiries += 1
            self.news.notify_all()

    def change_a_pod(self, *, matters=True):
        """Replaces a Deployment's pod by one of a new name, which is two changes. Or else it changes its address."""
        dice = self._dice
        number = dice.randrange(len(self._replicas))
        pod = msgspec.json.decode(self.stored["pods"][self._replicas[number]])
        if matters:
            self.send("DELETED", pod)
            pod["metadata"]["name"] = f"{pod['metadata']['name'].rpartition('-')[0]}-{dice.getrandbits(40):x}"
            self._replicas[number] = key_of(pod)
        pod["status"]["podIP"] = f"10.2.3.{dice.randrange(256)}"
        self.send("ADDED" if matters else "MODIFIED", pod)

    @contextmanager
    def churn(self, *, matters=True):
        done = threading.Event()

        def run():
            due = time.monotonic()
            while not done.wait(max(0, due - time.monotonic())):
                self.change_a_pod(matters=matters)
                due += (1 + matters) / CHANGES_A_SECOND

        (thread := threading.Thread(target=run, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the client was stopped
            super().handle()

    def do_GET(self):
        path, _, query = self.path.partition("?")
        plural, query = path.rpartition("/")[2], dict(parse_qsl(query))
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with suppress(OSError):
            if plural == "version":
                self._chunk(b'{"gitVersion": "v1.34.3"}')
            elif "watch" in query:
                self._watch(plural, int(query["resourceVersion"]), int(query["timeoutSeconds"]))
            else:
                self._list(plural, int(query.get("continue", 0)), int(query["limit"]))
            self._chunk(b"")

    def _list(self, plural, start, limit):
        replay = self.server
        if not start:
            with replay.news:
                replay.listed[plural] = len(replay.sent[plural]), [o for _, o in sorted(replay.stored[plural].items())]
        version, lines = replay.listed[plural]
        has_more = start + limit < len(lines)
        metadata = {"resourceVersion": str(version), "continue": str(start + limit) if has_more else ""}
        items = b",".join(lines[start : start + limit])
        self._chunk(b'{"metadata": %s, "items": [%s]}' % (json.dumps(metadata).encode(), items))

    def _watch(self, plural, seen, seconds):
        replay, end = self.server, time.monotonic() + seconds
        sent, expiries = replay.sent[plural], replay.expiries
        while (left := end - time.monotonic()) > 0:
            with replay.news:
                replay.news.wait_for(lambda: len(sent) > seen or replay.expiries != expiries, left)  # noqa: B023
                lines = sent[seen : seen + _EVENTS_A_CHUNK]
            if replay.expiries != expiries:
                self._chunk(b'{"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}\n')
                return
            if lines:
                self._chunk(b"".join(lines))
                seen += len(lines)

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass
