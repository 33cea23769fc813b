"""Running the checker in process."""

import io
import json
import os
import textwrap

from tests.support.process import tool
from webhook.checker.scan import Scan
from webhook.cli.main import main
from webhook.manifests.reader import read_stream
from webhook.policy import parse_policy

BAD_POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
    - {name: app, image: app}
  nodeSelector:
    gpu: true
"""
GOOD_POD = BAD_POD.replace("true", '"true"')
WARNED_POD = BAD_POD.replace("gpu: true", "beta.kubernetes.io/os: linux")


def entries(content, name="f.yaml"):
    return list(read_stream(io.BytesIO(content if isinstance(content, bytes) else content.encode()), name))


def findings(*inputs, policy=None, namespace=""):
    """Each input is a file's content, or an object."""
    scan = Scan(parse_policy(policy), namespace)
    for given in inputs:
        scan.add(entries(given if isinstance(given, str | bytes) else json.dumps(given, indent=1)))
    report = scan.finish()
    assert not report.unreadable
    return report.findings


def places(entries):
    """Of a report's findings, or of its unchecked entries."""
    return sorted((entry["file"], entry["line"]) for entry in entries)


def nested(path, value):
    """`value` at a dotted path, with one item for `[*]` and the key "x" for `*`."""
    for step in reversed(path.replace("[*]", ".[*]").split(".")):
        value = [value] if step == "[*]" else {"x" if step == "*" else step: value}
    return value


def resource(group, kind, path, value):
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": "it"}, **nested(path, value)}


class Folder:
    """A working folder in which to run `berth`."""

    def __init__(self, path, monkeypatch, capsys):
        self.path, self._capsys = path, capsys
        monkeypatch.chdir(path)
        monkeypatch.setenv("PATH", os.path.dirname(tool("helm")), prepend=os.pathsep)

    def write(self, name, content):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))

    def write_all(self, files):
        """Text may be indented, and start on the line after its quotes."""
        for name, content in files.items():
            self.write(name, textwrap.dedent(content).removeprefix("\n") if isinstance(content, str) else content)

    def marked(self):
        """The places that the files' own comments point out: `# <-` for a finding, by file and line."""
        return sorted(
            (str(path.relative_to(self.path)), number)
            for path in self.path.rglob("*")
            if path.suffix in (".yaml", ".tpl")
            for number, row in enumerate(path.read_text().splitlines(), 1)
            if "# <-" in row
        )

    def check_marks(self, files):
        """Check these files, all of which must render, and expect findings at their marks alone."""
        self.write_all(files)
        _, report = self.report("check", ".")
        found = places(report["findings"]), report["unchecked"], report["unreadable"]
        assert found == (self.marked(), [], []), found
        return report["findings"]

    def run(self, *arguments):
        """The status, standard output and standard error."""
        return main(list(map(str, arguments))), *self._capsys.readouterr()

    def report(self, *arguments):
        status, out, _ = self.run(*arguments, "--format", "json")
        return status, json.loads(out)


def budget(name="web", *, namespace="default", app="web", **spec):
    spec = {"selector": {"matchLabels": {"app": app}}, **spec}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}


def autoscaler(target="web", **spec):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}, "maxReplicas": 9, **spec}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": target},
        "spec": spec,
    }


def like_web(obj, kind="Deployment"):
    """A workload of another name or kind, whose pods also have the label `app: web`."""
    labels = {"app": "web", "part": obj["metadata"]["name"]}
    spec = {**obj["spec"], "selector": {"matchLabels": labels}}
    spec["template"] = {**spec["template"], "metadata": {"labels": labels}}
    if kind == "DaemonSet":
        del spec["replicas"]
    return {**obj, "kind": kind, "spec": spec}
