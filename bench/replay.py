"""Serves a generated cluster to list-and-watch clients, since two cores cannot hold a real one of 150,000 pods."""

import json
import random
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import msgspec

from webhook.model.resources import RESOURCES

CHANGES_A_SECOND = 50


class Replay(ThreadingHTTPServer):
    """`path` is a List with one object on each line. A list always gives the file, and a watch what was sent since."""

    def __init__(self, path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.stored, self.sent, self.news = defaultdict(list), defaultdict(list), threading.Condition()
        self._replicas = []
        with open(path, "rb") as lines:
            for line in (line.rstrip(b",\n") for line in lines):
                with suppress(msgspec.DecodeError):  # the first line and the last
                    obj = msgspec.json.decode(line)
                    self.stored[RESOURCES[obj["kind"]].plural].append(line)
                    if obj["kind"] == "Pod" and "pod-template-hash" in obj["metadata"]["labels"]:
                        self._replicas.append(line)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def write_kubeconfig(self, path):
        cluster = {"name": "replay", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}
        context = {"name": "replay", "context": {"cluster": "replay"}}
        path.write_text(json.dumps({"clusters": [cluster], "contexts": [context], "current-context": "replay"}))
        return path

    def send(self, change, obj):
        with self.news:
            sent = self.sent[RESOURCES[obj["kind"]].plural]
            obj["metadata"]["resourceVersion"] = str(len(sent) + 1)
            sent.append(msgspec.json.encode({"type": change, "object": obj}) + b"\n")
            self.news.notify_all()

    @contextmanager
    def churn(self, *, matters=True):
        """Replaces Deployments' pods by others of a new name. If it is not to matter, it changes their addresses."""
        done, dice = threading.Event(), random.Random(1)

        def run():
            due = time.monotonic()
            while not done.wait(max(0, due - time.monotonic())):
                number = dice.randrange(len(self._replicas))
                pod = msgspec.json.decode(self._replicas[number])
                if matters:
                    self.send("DELETED", pod)
                    pod["metadata"]["name"] = f"{pod['metadata']['name'].rpartition('-')[0]}-{dice.getrandbits(40):x}"
                    self._replicas[number] = msgspec.json.encode(pod)
                pod["status"]["podIP"] = f"10.2.3.{dice.randrange(256)}"
                self.send("ADDED" if matters else "MODIFIED", pod)
                due += (1 + matters) / CHANGES_A_SECOND

        (thread := threading.Thread(target=run, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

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
                self._watch(self.server.sent[plural], int(query["resourceVersion"]), int(query["timeoutSeconds"]))
            else:
                self._list(self.server.stored[plural], int(query.get("continue", 0)), int(query["limit"]))
            self._chunk(b"")

    def _list(self, lines, start, limit):
        metadata = {"resourceVersion": "0", "continue": str(start + limit) if start + limit < len(lines) else ""}
        items = b",".join(lines[start : start + limit])
        self._chunk(b'{"metadata": %s, "items": [%s]}' % (json.dumps(metadata).encode(), items))

    def _watch(self, sent, seen, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            with self.server.news:
                if len(sent) == seen:
                    self.server.news.wait(left)
                lines, seen = sent[seen:], len(sent)
            if lines:
                self._chunk(b"".join(lines))

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass
