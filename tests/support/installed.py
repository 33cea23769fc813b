"""The shipped install, running: we play the kubelet for its replicas, and kube-proxy for its Service."""

import asyncio
import base64
import itertools
import re
import signal
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress

import yaml

from tests.support.process import ROOT, Process, berth, free_port, tool
from webhook.kube.certificates import CONFIGURATIONS
from webhook.model.labels import MONITOR

# Runs berth with its service account mounted in the folder that is the first argument.
_IN_A_POD = """import runpy, sys
from webhook.kube.connection import context
context.SERVICE_ACCOUNT = sys.argv.pop(1)
runpy.run_module("webhook", run_name="__main__")"""


class Replica:
    """One pod of the Deployment, with its own arguments and its own ServiceAccount's rights."""

    is_monitor = False

    def __init__(self, install, directory, *flags):
        plane, deployment = install.plane, install.object("Deployment", of_monitor=self.is_monitor)
        spec = deployment["spec"]["template"]["spec"]
        (self.container,) = spec["containers"]
        self.install, self.dir, self.flags, self.port = install, directory, flags, free_port()
        self.mounts = {mount["mountPath"]: directory / mount["name"] for mount in self.container["volumeMounts"]}
        for folder in self.mounts.values():
            folder.mkdir(parents=True)
        for name, contents in install.object("ConfigMap")["data"].items():
            (directory / "policy" / name).write_text(contents)
        for volume in spec["volumes"]:
            if "secret" in volume:
                metadata = {"name": volume["secret"]["secretName"], "namespace": install.namespace}
                secret = plane.get({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
                for name, value in secret["data"].items():
                    (directory / volume["name"] / name).write_bytes(base64.b64decode(value))
        token = plane.kubectl("create", "token", spec["serviceAccountName"], "-n", install.namespace).stdout.strip()
        (directory / "token").write_text(token)
        (directory / "ca.crt").write_text((plane.dir / "ca.crt").read_text())
        self.env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(plane.port)}

    def program(self):
        """The command that stands for the image's entry point."""
        return [sys.executable, "-c", _IN_A_POD, self.dir]

    def start(self):
        arguments = " ".join(self.container["args"])
        arguments = re.sub("|".join(self.mounts), lambda found: str(self.mounts[found[0]]), arguments)
        arguments = re.sub(r"--bind=:\d+", f"--bind=127.0.0.1:{self.port}", arguments)
        command = [*self.program(), *arguments.split(), *self.flags]
        self.process = Process(command, self.dir / "log", {"TMPDIR": str(self.dir / "tmp"), **self.env})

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
    replica_type = Replica

    def __init__(self, plane, directory, *flags):
        self.plane, self.dir, self.flags = plane, directory, flags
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

    def change(self, *flags):
        """Install again with other flags. The replicas that run stay as they are."""
        self.flags = flags
        self.apply()

    def manifests(self):
        printed = berth("manifests", *self.flags)
        assert printed.returncode == 0, printed.stderr
        return printed.stdout

    def apply(self):
        self.yaml = self.manifests()
        return self.plane.kubectl("apply", "-f", "-", stdin=self.yaml)

    def object(self, kind, *, of_monitor=False):
        objects = (obj for obj in yaml.load_all(self.yaml, yaml.CSafeLoader) if obj and obj["kind"] == kind)
        return next(obj for obj in objects if (obj["metadata"]["name"] == MONITOR) == of_monitor)

    def bundles(self):
        """Each webhook's bundle as PEM, by the webhook's name."""
        listed = [obj for kind in CONFIGURATIONS for obj in self.plane.list("admissionregistration.k8s.io/v1", kind)]
        clients = {hook["name"]: hook["clientConfig"] for obj in listed for hook in obj["webhooks"]}
        return {name: base64.b64decode(client.get("caBundle", "")).decode() for name, client in clients.items()}

    def bundle(self):
        return self.bundles()["workloads.berth.internal"] or None

    def retire(self, replica):
        self.endpoints.remove(replica)
        replica.process.popen.send_signal(signal.SIGQUIT)  # gunicorn's quick end
        replica.process.popen.wait()

    def scale_up(self, count, *flags):
        """Start replicas at the same moment, and add them to the Service when they are ready."""
        names = [f"replica-{len(self.replicas) + i}" for i in range(count)]
        replicas = [self.replica_type(self, self.dir / name, *flags) for name in names]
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


class HelmInstall(Install):
    """The same from the chart. `flags` go to `helm upgrade --install`."""

    chart = ROOT / "deploy/helm/berth"

    def helm(self, *args, check=True):
        command = [tool("helm"), f"--kubeconfig={self.plane.kubeconfig}", f"--namespace={self.namespace}", *args]
        env = {"HOME": str(self.dir), "KUBECONFIG": str(self.plane.kubeconfig)}
        done = subprocess.run(command, capture_output=True, text=True, env=env)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def apply(self):
        done = self.helm("upgrade", "--install", "--create-namespace", "berth", self.chart, *self.flags)
        self.yaml = self.helm("get", "manifest", "berth").stdout
        return done
