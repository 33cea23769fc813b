"""A Git repository for the checker, and a small cluster with three environments' manifests."""

import subprocess

from tests.support.explaining import deployed, wants
from tests.support.objects import deployment, node

APP = {"pool": "app"}
WEB = deployment(namespace="shop", replicas=3, nodeSelector=APP, **wants(cpu="1"))
PROD = {"name": "prod", "snapshot": "clusters/prod.json", "paths": ["apps/*/overlays/prod"]}


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def commit(folder, files=None):
    """Commits all that the folder holds, after writing these files."""
    folder.write_all(files or {})
    if not (folder.path / ".git").exists():
        git("init", "-q", "-b", "main")
    git("add", "-A")
    git("commit", "-q", "--allow-empty", "-m", "A change")


def snapshot(*objects, nodes=2, version=""):
    """Each node has 8 CPUs. The Deployment shop/web runs, and takes 3 of them."""
    hosts = [node(f"n{i}", "abc"[i % 3], labels=APP) for i in range(nodes)]
    for host in hosts if version else ():
        host["status"]["nodeInfo"] = {"kubeletVersion": version}
    return {"apiVersion": "v1", "kind": "List", "items": [*hosts, *deployed(WEB, "n0", "n0", "n0"), *objects]}


def overlay(name, replicas, pool="app"):
    patch = f"- {{op: replace, path: /spec/template/spec/nodeSelector/pool, value: {pool}}}"
    return {
        "namespace": "shop",
        "resources": ["../../base"],
        "replicas": [{"name": name, "count": replicas}],
        "patches": [{"target": {"kind": "Deployment"}, "patch": patch}],
    }


def app(name, replicas):
    """Each replica asks for one CPU. The overlay for dev wants a pool that the snapshot lacks."""
    return {
        f"apps/{name}/base/kustomization.yaml": "resources: [deploy.yaml]",
        f"apps/{name}/base/deploy.yaml": deployment(name, nodeSelector=APP, **wants(cpu="1")),
        f"apps/{name}/overlays/prod/kustomization.yaml": overlay(name, replicas),
        f"apps/{name}/overlays/dev/kustomization.yaml": overlay(name, 1, "dev"),
    }


def told(report):
    """Each finding's rule, name and cluster."""
    return [(finding["rule"], finding["name"], finding.get("cluster", "")) for finding in report["findings"]]
