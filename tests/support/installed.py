"""The shipped install, running: we play the kubelet for its replicas, and kube-proxy for its Service."""

import asyncio
import base64
import itertools
import re
import socket
import ssl
import sys
import threading
from contextlib import suppress

import yaml

from tests.support.process import Process, berth, free_port

# Runs berth with its service account mounted in the folder that is the first argument.
_IN_A_POD = """import runpy, sys
from webhook.kube.connection import context
context.SERVICE_ACCOUNT = sys.argv.pop(1)
runpy.run_module("webhook", run_name="__main__")"""


class Replica:
    """One pod of the Deployment, with its own arguments and its own ServiceAccount's rights."""

    def __init__(self, install, directory, *flags):
        plane, spec = install.plane, install.object("Deployment")["spec"]["template"]["spec"]
        (container,) = spec["containers"]
        self.install, self.port = install, free_port()
        arguments = " ".join(container["args"])
        folders = {mount["mountPath"]: directory / mount["name"] for mount in container["volumeMounts"]}
        for folder in folders.values():
            folder.mkdir(parents=True)
        arguments = re.sub("|".join(folders), lambda found: str(folders[found[0]]), arguments)
        for name, contents in install.object("ConfigMap")["data"].items():
            (directory / "policy" / name).write_text(contents)
        token = plane.kubectl("create", "token", spec["serviceAccountName"], "-n", install.namespace).stdout.strip()
        (directory / "token").write_text(token)
        (directory / "ca.crt").write_text((plane.dir / "ca.crt").read_text())
        arguments = re.sub(r"--bind=:\d+", f"--bind=127.0.0.1:{self.port}", arguments)
        self.command = [sys.executable, "-c", _IN_A_POD, directory, *arguments.split(), *flags]
        self.dir = directory

    def start(self):
        service = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.install.plane.port)}
        self.process = Process(self.command, self.dir / "log", {"TMPDIR": str(self.dir / "tmp"), **service})

    def wait_ready(self):
        self.process.wait_until(lambda: self.get("/readyz").startswith(b"HTTP/1.1 200"), "a replica to be ready")

    def connect(self):
        """Verified as the API server would do it, by the bundle that is registered now."""
        context = ssl.create_default_context(cadata=self.install.bundle())
        plain = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        return context.wrap_socket(plain, server_hostname=f"berth.{self.install.namespace}.svc")

    def get(self, route):
        with suppress(OSError), self.connect() as sock:
            sock.sendall(f"GET {route} HTTP/1.0\r\n\r\n".encode())
            return b"".join(iter(lambda: sock.recv(65536), b""))
        return b""


class Install:
    """Use as a context manager. `flags` go to `berth manifests`."""

    namespace = "berth-system"

    def __init__(self, plane, directory, *flags):
        printed = berth("manifests", *flags)
        assert printed.returncode == 0, printed.stderr
        self.plane, self.dir, self.yaml = plane, directory, printed.stdout
        self.replicas, self.endpoints = [], []
        self._loop, self._turn = asyncio.new_event_loop(), itertools.count()

    def __enter__(self):
        self.applied = self.apply()
        spec = self.plane.get(self.object("Service"))["spec"]
        listen = asyncio.start_server(self._forward, spec["clusterIP"], spec["ports"][0]["port"], backlog=512)
        self._service = self._loop.run_until_complete(listen)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        for replica in self.replicas:
            replica.process.stop()
        self._loop.call_soon_threadsafe(self._service.close)

    def apply(self):
        return self.plane.kubectl("apply", "-f", "-", stdin=self.yaml)

    def object(self, kind):
        return next(obj for obj in yaml.safe_load_all(self.yaml) if obj["kind"] == kind)

    def bundle(self):
        path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/berth"
        client = self.plane.http.get(self.plane.url + path).json()["webhooks"][0]["clientConfig"]
        return base64.b64decode(client.get("caBundle", "")).decode() or None

    def scale_up(self, count, *flags):
        """Start replicas at the same moment, and add them to the Service when they are ready."""
        names = [f"replica-{len(self.replicas) + i}" for i in range(count)]
        replicas = [Replica(self, self.dir / name, *flags) for name in names]
        for replica in replicas:
            replica.start()
            self.replicas.append(replica)
        for replica in replicas:
            replica.wait_ready()
            self.endpoints.append(replica)
        return replicas

    async def _forward(self, reader, writer):
        async def copy(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    sink.write(data)
            sink.close()

        endpoints = list(self.endpoints)
        try:
            replica = endpoints[next(self._turn) % len(endpoints)]
            back_reader, back_writer = await asyncio.open_connection("127.0.0.1", replica.port)
        except (OSError, ZeroDivisionError):
            writer.close()
            return
        await asyncio.gather(copy(reader, back_writer), copy(back_reader, writer))
