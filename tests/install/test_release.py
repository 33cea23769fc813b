"""What `make release` builds, and berth as users install it, far from the checkout."""

import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile

import pytest
import yaml

from tests.install.test_deploy import NO_CLUSTER, by_identity
from tests.support import server as support
from tests.support.objects import pod
from tests.support.process import ROOT, tool
from tests.support.traffic import HARMFUL
from tools import release
from webhook import __version__
from webhook.install import render
from webhook.install.options import Options

IMAGE = "registry.example.com/team/berth"
WHEEL, ARCHIVE = f"berth_webhook-{__version__}-py3-none-any.whl", f"berth_webhook-{__version__}.tar.gz"
CHART, MANIFESTS = f"berth-{__version__}.tgz", f"berth-{__version__}.yaml"
STEPS = [line.split(" ", 1) for line in (ROOT / "Dockerfile").read_text().splitlines() if re.match("[A-Z]+ ", line)]
COPIED = [name for step, rest in STEPS if step == "COPY" and "--from" not in rest for name in rest.split()[:-1]]

# Each command, with its exit status and some of its output.
COMMANDS = [
    ("berth --version", 0, f"berth {__version__}"),
    ("berth check {examples}/denied.yaml", 1, "anti-affinity-all-namespaces"),
    ("berth manifests", 0, f"image: berth:{__version__}"),
    ("kubectl-berth drain --cluster {examples}/shop/cluster.json -o html", 1, "checkout"),
    ("berth monitor --in-cluster", 2, "service account"),
    ("berth serve --cert-dir certs --cloud-provider aws", 2, "[aws]"),
]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    out = tmp_path_factory.mktemp("release") / "dist"
    run(sys.executable, "-m", "tools.release", out, "--image", IMAGE, "--tag", f"v{__version__}", cwd=ROOT)
    return out


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Both installs use it in turn, so that the dependencies are downloaded once."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder


def git_url(folder):
    release.copy_source(folder)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in ("init", "add --all", "commit --message=release", "tag release"):
        run(*git, *command.split(), env={"PATH": os.environ["PATH"], "HOME": str(folder)})
    return f"git+{folder.as_uri()}@release"


@pytest.mark.slow
def test_every_file_has_its_checksum(dist):
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=dist).splitlines()
    assert checked == [f"{name}: OK" for name in sorted([WHEEL, ARCHIVE, CHART, MANIFESTS, "NOTES.md"])]
    assert len(list(dist.iterdir())) == len(checked) + 1


@pytest.mark.slow
def test_the_chart_and_the_manifests_install_the_same_image(dist):
    run(tool("helm"), "lint", "--strict", "--kube-version=1.34.0", dist / CHART, env=NO_CLUSTER)
    template = ("template", "berth", dist / CHART, "--namespace=berth-system", "--kube-version=1.34.0")
    plain = by_identity((dist / MANIFESTS).read_text())
    del plain["Namespace", None, "berth-system"]
    assert by_identity(run(tool("helm"), *template, env=NO_CLUSTER)) == plain
    assert f"image: {IMAGE}:{__version__}\n" in (dist / MANIFESTS).read_text()


@pytest.mark.slow
def test_the_wheel_and_the_archive_are_whole(dist):
    files = [path for path in (ROOT / "webhook").rglob("*.*") if "__pycache__" not in path.parts]
    with zipfile.ZipFile(dist / WHEEL) as wheel, tarfile.open(dist / ARCHIVE) as archive:
        packaged = {name for name in wheel.namelist() if ".dist-info/" not in name}
        archived = {name.partition("/")[2] for name in archive.getnames()}
    assert packaged == {str(path.relative_to(ROOT)) for path in files}
    assert archived >= {"Dockerfile", *COPIED, "deploy/helm/berth/templates/NOTES.txt"}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "Git URL"])
def test_berth_works_outside_the_checkout(dist, environment, source, tmp_path_factory, tmp_path, monkeypatch):
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python")
    wanted = dist / WHEEL if source == "wheel" else git_url(tmp_path_factory.mktemp("repository"))
    run(*pip, "uninstall", "--yes", "berth-webhook")
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "requirements.txt", wanted)
    unpinned = set(run(*pip, "freeze", "--exclude", "berth-webhook").split())
    assert unpinned - set((ROOT / "requirements.txt").read_text().split()) == set()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr(support, "BERTH", [environment / "bin/berth"])
    with support.Server(tmp_path / "certs") as server:
        assert [server.admit("/validate", obj)["allowed"] for obj in (pod(), HARMFUL)] == [True, False]
    for command, status, text in COMMANDS:
        program, *arguments = [word.format(examples=ROOT / "examples") for word in command.split()]
        done = subprocess.run([environment / "bin" / program, *arguments], capture_output=True, text=True, timeout=120)
        assert (done.returncode, text in done.stdout + done.stderr) == (status, True), (command, done.stderr)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--tag=v9.9.9"], f"has the version {__version__}"), (["--image=example.com/berth:1"], "no tag or digest")],
)
def test_a_release_with_a_second_version_is_refused(tmp_path, flags, cause):
    command = [sys.executable, "-m", "tools.release", tmp_path / "dist", *flags]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, cause in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_actionlint_accepts_the_workflows():
    assert run(tool("actionlint"), *(ROOT / ".github/workflows").iterdir(), cwd=ROOT) == ""


def test_the_workflows_run_targets_that_exist():
    jobs = [yaml.safe_load(path.read_text())["jobs"] for path in (ROOT / ".github/workflows").iterdir()]
    targets = re.findall(r"make ([a-z-]+)", json.dumps(jobs))
    assert targets
    assert set(targets) <= set(re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text()))


def test_the_dockerfile_copies_only_what_is_let_into_the_build():
    assert {f"!{name}" for name in COPIED} <= set((ROOT / ".dockerignore").read_text().split())


def test_the_image_names_a_numeric_user_so_that_the_pod_need_not():
    deployments = [obj for obj in render.objects(Options()) if obj["kind"] == "Deployment"]
    assert {key for obj in deployments for key in obj["spec"]["template"]["spec"]["securityContext"]} == {
        "runAsNonRoot",
        "seccompProfile",
    }
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", dict(STEPS)["USER"])
