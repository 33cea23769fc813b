"""The image, built by buildah and run as the Deployment does, behind a real API server. `make test-image` runs this.

bubblewrap and setpriv stand in for a container runtime, so that no cgroups are needed. They give the process the
image's root file system, read-only, with its user, environment and entry point, no capabilities, and the process ID 1.
There is no seccomp profile and no memory limit, and the network is the host's.
"""

import json
import os
import shutil
import ssl
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support.installed import Install, Replica
from tests.support.objects import node
from tests.support.process import ROOT, Process, free_port, until
from tests.support.storage import ebs_volume
from tests.support.traffic import CHECKED, create, serving
from webhook.kube.connection.context import SERVICE_ACCOUNT
from webhook.model.labels import ZONE
from webhook.volumes.topology import terms_of

BASE = os.environ.get("BERTH_BASE", "")


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """Runs buildah with a store of its own."""
    store = tmp_path_factory.mktemp("store")

    def run(*arguments):
        command = ["buildah", f"--root={store}/root", f"--runroot={store}/run", "--storage-driver=vfs", *arguments]
        return subprocess.check_output(command, text=True).strip()

    yield run
    shutil.rmtree(store)


def debian_base(buildah, folder):
    """Makes a base image from Debian's packages. Its pip trusts the CAs that this machine does."""
    packages = "--include=python3-venv,python-is-python3"
    subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", folder], check=True)
    shutil.copy(ssl.get_default_verify_paths().cafile, folder / "etc/pip-ca.crt")
    (folder / "etc/pip.conf").write_text("[global]\ncert = /etc/pip-ca.crt\n")
    container = buildah("from", "scratch")
    buildah("add", container, folder, "/")
    buildah("config", "--env=PATH=/usr/sbin:/usr/bin", container)
    buildah("commit", "--rm", container, "localhost/base")
    shutil.rmtree(folder)
    return "localhost/base"


@pytest.fixture(scope="module")
def image(buildah, tmp_path_factory):
    """The image's root file system and its configuration."""
    base = debian_base(buildah, tmp_path_factory.mktemp("base")) if BASE == "debootstrap" else BASE
    arguments = [f"--build-arg=BASE={base}"] if base else []
    buildah("build", "--isolation=chroot", *arguments, "--tag=localhost/berth", ROOT)
    config = json.loads(buildah("inspect", "--type=image", "localhost/berth"))["OCIv1"]["config"]
    return Path(buildah("mount", buildah("from", "localhost/berth"))), config


class Container(Replica):
    def start(self):
        root, config = self.install.image
        self.port = self.container["ports"][0]["containerPort"]
        account = self.dir / "account"
        account.mkdir()
        for name in ("token", "ca.crt"):
            shutil.copy(self.dir / name, account)
        command = ["bwrap", "--ro-bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
        for path, folder in {**self.mounts, SERVICE_ACCOUNT: account}.items():
            path = path.replace("/var/run/", "/run/")  # in the image that is a link, which must not lead out of it
            (root / path.lstrip("/")).mkdir(parents=True, exist_ok=True)
            is_empty_dir = not any(folder.iterdir())
            folder.chmod(0o777 if is_empty_dir else 0o755)
            command += ["--bind" if is_empty_dir else "--ro-bind", folder, path]
        command += ["--unshare-pid", "--unshare-ipc", "--as-pid-1", "--clearenv"]
        for name, value in (dict(entry.split("=", 1) for entry in config["Env"]) | self.env).items():
            command += ["--setenv", name, value]
        user, group = (self.install.user or config["User"]).split(":")
        command += ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups", "--no-new-privs"]
        command += ["--bounding-set=-all", "--inh-caps=-all", *config["Entrypoint"], *self.container["args"]]
        self.process = Process(command, self.dir / "log")
        (self.init,) = until(psutil.Process(self.process.popen.pid).children, "the container's first process")


@pytest.mark.parametrize("user", ["", "1000680000:0"], ids=["the image's user", "a user that OpenShift assigns"])
def test_the_image_serves_as_the_deployment_runs_it(shared_plane, image, tmp_path, user):
    plane = shared_plane
    plane.reset()
    plane.create(node("n1", "us-east-1a"))
    with Install(plane, tmp_path, f"--port={free_port()}") as install:
        install.replica_type, install.image, install.user = Container, image, user
        try:
            (replica,) = install.scale_up(1)
            status = dict(
                line.split(":\t", 1) for line in Path(f"/proc/{replica.init.pid}/status").read_text().splitlines()
            )
            assert set(status["Uid"].split()) == {user.partition(":")[0] or "65532"}
            assert (int(status["CapBnd"], 16), status["NoNewPrivs"], status["NSpid"].split()[-1]) == (0, "1", "1")
            assert os.statvfs(f"/proc/{replica.init.pid}/root").f_flag & os.ST_RDONLY

            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                assert replica.get(replica.container[probe]["httpGet"]["path"]).startswith(b"HTTP/1.1 200")
            serving(plane)
            assert create(plane, CHECKED).ok
            until(lambda: terms_of(create(plane, ebs_volume(labels={ZONE: "us-east-1a"})).json()), "a disk's patch")
            assert b'berth_decisions_total{outcome="denied"' in replica.get("/metrics")

            replica.init.terminate()
            assert replica.process.popen.wait(30) == 0
            assert {json.loads(line)["level"] for line in replica.process.log.read_text().splitlines()} == {"info"}
        finally:
            for started in install.replicas:
                if started.init.is_running():
                    started.init.kill()
