"""etcd, kube-apiserver, and on request the scheduler and the controller manager. Nodes are plain objects."""

import base64
import json
import secrets
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import requests
import yaml

from tests.support.process import NEWEST, Process, free_port, tool, until
from webhook.tls import folder

_NO_CONTROLLERS = "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection"


def session(ca):
    client = requests.Session()
    client.trust_env = False  # no proxy, and no CA bundle from the environment
    client.verify = str(ca)
    return client


class ControlPlane:
    """Use as a context manager. `flags` go to the API server."""

    def __init__(self, directory, *flags, version=NEWEST):
        self.dir, self.flags, self.version = Path(directory), flags, version
        self.dir.mkdir(parents=True, exist_ok=True)
        self.port, self._etcd = free_port(), f"http://127.0.0.1:{free_port()}"
        self.url = f"https://127.0.0.1:{self.port}"
        self._processes, self._resources = [], {}
        folder.renew(self.dir, ["127.0.0.1"], datetime.now(UTC))
        self.token, self._manager_token = secrets.token_hex(16), secrets.token_hex(16)
        users = {self.token: "admin", self._manager_token: "system:kube-controller-manager"}
        (self.dir / "tokens.csv").write_text("".join(f"{t},{u},{u},system:masters\n" for t, u in users.items()))
        self.kubeconfig = self.kubeconfig_for(self.token, "admin")
        self.http = session(self.dir / "ca.crt")
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def __enter__(self):
        peer = f"http://127.0.0.1:{free_port()}"
        try:
            self._start(
                "etcd",
                f"--data-dir={self.dir / 'etcd'}",
                f"--listen-client-urls={self._etcd}",
                f"--advertise-client-urls={self._etcd}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
                "--unsafe-no-fsync",
            )
            self.start_api_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.kill()

    def checkpoint(self):
        """Remember what is stored now, for `reset`."""
        self._first_keys = self._keys()

    def reset(self):
        """End the scheduler and the controllers, and remove every object that was made since `checkpoint`."""
        for process in self._processes[1:]:
            if process is not self.api_server:
                process.kill()
        self._processes[1:] = [self.api_server]
        # Straight from etcd, past finalizers and webhooks. The API server's caches follow by their watches.
        made = sorted(self._keys() - self._first_keys)
        for start in range(0, len(made), 100):
            self._etcd_call("txn", success=[{"request_delete_range": {"key": key}} for key in made[start:][:100]])
        self._resources.clear()
        if self.api_server.popen.poll() is not None:
            self.start_api_server()

    def _keys(self):
        start, end = (base64.b64encode(key).decode() for key in (b"/registry/", b"/registry0"))
        return {entry["key"] for entry in self._etcd_call("range", key=start, range_end=end, keys_only=True)["kvs"]}

    def _etcd_call(self, method, **request):
        return _body(session("").post(f"{self._etcd}/v3/kv/{method}", json=request))

    def start_api_server(self):
        self.api_server = self._start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.dir / 'tls.crt'}",
            f"--tls-private-key-file={self.dir / 'tls.key'}",
            f"--token-auth-file={self.dir / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            f"--service-account-key-file={self.dir / 'ca.crt'}",
            f"--service-account-signing-key-file={self.dir / 'ca.key'}",
            "--service-cluster-ip-range=127.77.0.0/24",  # so that a Service's address is on loopback
            "--endpoint-reconciler-type=none",
            f"--disable-admission-plugins={_NO_CONTROLLERS}",
            "--enable-admission-plugins=PodNodeSelector",  # it does nothing in a namespace without its annotation
            "--enable-priority-and-fairness=false",
            *self.flags,
        )
        self.api_server.wait_until(self._ready, "the API server to be ready")

    def start_scheduler(self, *flags, **configuration):
        """`configuration` adds to the KubeSchedulerConfiguration: extenders, profiles."""
        path = self.dir / "scheduler.json"
        base = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 2000, "burst": 2000},
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 100,
        }
        path.write_text(json.dumps(base | configuration))
        return self._start("kube-scheduler", f"--config={path}", "--secure-port=0", *flags)

    def start_controllers(self, *controllers, flags=()):
        """Each one runs under its own service account, as in a real cluster."""
        return self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig_for(self._manager_token, 'manager')}",
            f"--controllers={','.join(controllers)}",
            "--use-service-account-credentials",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
            *flags,
        )

    def kubeconfig_for(self, token, name):
        path = self.dir / f"{name}.kubeconfig"
        cluster = {"server": self.url, "certificate-authority": str(self.dir / "ca.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
            "current-context": "local",
        }
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *args, stdin=None, check=True):
        """`stdin` is text, or an object."""
        text = stdin if stdin is None or isinstance(stdin, str) else yaml.safe_dump(stdin)
        command = [tool("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.dir / 'cache'}"]
        done = subprocess.run([*command, *map(str, args)], input=text, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def url_of(self, obj, *, named=True):
        version, metadata = obj["apiVersion"], obj.get("metadata", {})
        prefix = f"{self.url}/apis/{version}" if "/" in version else f"{self.url}/api/{version}"
        if (version, obj["kind"]) not in self._resources:
            listed = self.http.get(prefix).json()["resources"]
            self._resources |= {(version, r["kind"]): r for r in listed if "/" not in r["name"]}
        resource = self._resources[version, obj["kind"]]
        scope = f"/namespaces/{metadata.get('namespace', 'default')}" if resource["namespaced"] else ""
        return f"{prefix}{scope}/{resource['name']}" + (f"/{metadata['name']}" if named else "")

    def post(self, obj, *, dry_run=False):
        """The response, whatever it is."""
        return self.http.post(self.url_of(obj, named=False), json=obj, params={"dryRun": "All"} if dry_run else {})

    def create(self, obj, *, dry_run=False):
        return _body(self.post(obj, dry_run=dry_run))

    def get(self, obj):
        return _body(self.http.get(self.url_of(obj)))

    def list(self, api_version, kind, namespace="default", **params):
        like = {"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace}}
        items = _body(self.http.get(self.url_of(like, named=False), params=params))["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def patch(self, obj, change, subresource="", *, check=True):
        """A JSON merge patch. With `check` off, the response, whatever it is."""
        url = self.url_of(obj) + (f"/{subresource}" if subresource else "")
        response = self.http.patch(url, json=change, headers={"Content-Type": "application/merge-patch+json"})
        return _body(response) if check else response

    def delete(self, obj):
        return _body(self.http.delete(self.url_of(obj), params={"gracePeriodSeconds": 0}))

    def node_of(self, pod):
        """Wait for the scheduler's first word on a pod: its node, or None if it is unschedulable."""

        def decided():
            stored = self.get(pod)
            refused = any(c["type"] == "PodScheduled" for c in stored["status"].get("conditions", ()))
            return [stored["spec"].get("nodeName")] if refused or stored["spec"].get("nodeName") else None

        return until(decided, f"the scheduler to try {pod['metadata']['name']}")[0]

    def _start(self, name, *flags):
        program = tool(name) if name == "etcd" else tool(name, self.version)
        self._processes.append(Process([program, *flags], self.dir / f"{name}.log"))
        return self._processes[-1]

    def _ready(self):
        try:
            paths = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")
            return all(self.http.get(self.url + path, timeout=5).ok for path in paths)
        except requests.RequestException:
            return False


def _body(response):
    assert response.ok, response.text
    return response.json()
