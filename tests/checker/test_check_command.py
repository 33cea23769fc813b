import json
import os
import pty
import shutil
import subprocess
import sys

import psutil
import pytest

from bench.manifests import repository
from tests.support.checking import BAD_POD, GOOD_POD, WARNED_POD
from tests.support.objects import deployment, node, repels, volume
from tests.support.process import BERTH, ROOT, berth, tool, until
from tests.support.rendering import application
from webhook.model.globs import path_matches
from webhook.model.labels import HOSTNAME, ZONE


def places(report):
    return [(finding["file"], finding["line"]) for finding in report["findings"]]


@pytest.mark.parametrize(
    ("content", "flags", "status"),
    [
        (GOOD_POD, [], 0),
        (BAD_POD, [], 1),
        (WARNED_POD, [], 0),
        (WARNED_POD, ["--fail-on", "warning"], 1),
        ("# nothing\n", [], 2),
        ("replicas: 1\n", [], 2),
        ("replicas: 1\n", ["--allow-empty"], 0),
        ("a: [\n", ["--allow-empty"], 2),
        (GOOD_POD, ["--namespace", "Not one"], 2),
        (BAD_POD.replace("kind: Pod", "kind: pod"), [], 1),
        (json.dumps({**deployment(nodeSelector={"a": 1}), "apiVersion": "extensions/v1beta1"}), [], 1),
        (BAD_POD.replace("v1", "example.com/v1"), [], 0),
    ],
)
def test_exit_status(folder, content, flags, status):
    folder.write("a.yaml", content)
    assert folder.run("check", "a.yaml", *flags)[0] == status


def test_kubectls_spelling_of_the_flags(folder):
    folder.write("a.yaml", BAD_POD)
    folder.write("b.yaml", BAD_POD)
    _, out, _ = folder.run("check", "-f", "a.yaml", "-o", "json", "-f", "b.yaml")
    assert places(json.loads(out)) == [("a.yaml", 9), ("b.yaml", 9)]
    assert folder.run("check")[0] == 2


def test_the_other_files_are_checked_after_a_bad_one(folder):
    folder.write("a.yaml", "a: 1\nb: {{ .Values.b }}\n")
    folder.write("b.yaml", BAD_POD)
    status, out, err = folder.run("check", "a.yaml", "gone.yaml", "b.yaml")
    assert status == 2
    assert "b.yaml:9: error" in out
    assert "a.yaml:2: an unrendered template; render it first" in err
    assert "gone.yaml: cannot read it: No such file" in err


def test_a_folder_is_read_once_in_order(folder):
    for name in ("z.yml", "a/b.YAML", ".deploy/c.yaml", "notes.txt", ".git/d.yaml", "node_modules/e.yaml"):
        folder.write(name, BAD_POD)
    folder.write("values.yaml", "a: 1\n")
    os.symlink("..", "a/up")
    os.mkfifo("pipe.yaml")
    _, report = folder.report("check", ".", "z.yml", "notes.txt")
    assert [file for file, _ in places(report)] == [".deploy/c.yaml", "a/b.YAML", "z.yml", "notes.txt"]
    assert (report["objects"], report["files"], report["skipped"]) == (4, 5, 1)


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        *((p, True) for p in ("templates", "templates/", "*.yaml", "charts/*/templates", "./charts", "**/a.yaml")),
        *((p, True) for p in ("charts/**", "charts/**/web", "charts/**/a.yaml", "./charts/web/templates/a.yaml")),
        *((p, False) for p in ("template", "./templates", "*.json", "charts/**/eb", ".*", "")),
    ],
)
def test_patterns(pattern, matched):
    assert path_matches("../charts/web/templates/a.yaml", pattern) is matched


def test_exclude(folder):
    folder.write("chart/templates/a.yaml", "{{ if }}\n")
    folder.write("old/b.yaml", BAD_POD)
    folder.write("c.yaml", BAD_POD)
    flags = ["--exclude", "templates", "--exclude", folder.path / "old"]
    for paths in (["."], ["chart/templates/a.yaml", "old/b.yaml", "c.yaml"]):
        status, report = folder.report("check", *paths, *flags)
        assert (status, places(report)) == (1, [("c.yaml", 9)])


def test_namespace_is_for_objects_that_name_none(folder):
    folder.write("policy.txt", {"exemptions": [{"namespaces": ["batch"], "reason": "its own pool"}]})
    folder.write("a.yaml", BAD_POD)
    folder.write("b.json", deployment(namespace="shop", nodeSelector={"a": 1}))
    folder.write("c.json", volume(terms=[]))
    _, report = folder.report("check", ".", "--policy", "policy.txt", "--namespace", "batch")
    assert [(f["file"], f["namespace"]) for f in report["findings"]] == [("b.json", "shop"), ("c.json", "")]
    assert report["suppressed"]["exempt"] == 1


def test_audited_and_ignored_findings_are_counted_and_never_fail(folder):
    ignore = {"files": ["examples"], "rules": ["node-selector-invalid"], "reason": "placeholders"}
    folder.write("policy.txt", {"rules": {"deprecated-topology-label": "audit"}, "ignores": [ignore]})
    folder.write("examples/a.yaml", BAD_POD)
    folder.write("b.yaml", WARNED_POD)
    status, out, _ = folder.run("check", ".", "--policy", "policy.txt", "--fail-on", "warning")
    assert (status, out) == (0, "No findings in 2 objects (2 files). Not shown: 1 ignored, 1 in audit mode.\n")
    folder.write("examples/a.yaml", BAD_POD.replace("nodeSelector", "nodeselector"))
    folder.write("b.yaml", BAD_POD)
    assert places(folder.report("check", ".", "--policy", "policy.txt")[1]) == [("b.yaml", 9), ("examples/a.yaml", 8)]


def test_a_baseline_excuses_only_what_it_recorded(folder, monkeypatch):
    folder.write("apps/a.yaml", BAD_POD)
    assert folder.run("check", ".", "--write-baseline", "known.json")[0] == 0
    folder.write("apps/a.yaml", "# moved down\n" + BAD_POD)
    assert folder.run("check", ".", "--baseline", "known.json")[0] == 0
    with monkeypatch.context() as inside:
        inside.chdir("apps")
        assert folder.run("check", "a.yaml", "--baseline", "../known.json")[0] == 0
    for changed, line in ((BAD_POD + "    ssd: true\n", 10), (f"{BAD_POD}---\n{BAD_POD}", 19), (BAD_POD[:-5] + "1", 9)):
        folder.write("apps/a.yaml", changed)
        status, report = folder.report("check", ".", "--baseline", "known.json")
        assert (status, places(report)) == (1, [("apps/a.yaml", line)])
    folder.write("apps/a.yaml", GOOD_POD)
    assert "Fixed since the baseline: 1" in folder.run("check", ".", "--baseline", "known.json")[1]


def test_the_stored_baseline_format_opens(folder):
    shutil.copy(ROOT / "tests/formats/baseline-v1.json", "known.json")
    folder.write("apps/web.yaml", BAD_POD)
    status, report = folder.report("check", "apps", "--baseline", "known.json")
    assert (status, report["suppressed"]["baseline"]) == (0, 1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{", "not valid JSON"),
        ({"findings": []}, "not a baseline"),
        ({"berthBaseline": 2, "findings": []}, "has version 2"),
        ({"berthBaseline": 1, "findings": [{"file": "a"}]}, "findings[0] needs"),
    ],
)
def test_a_bad_baseline_is_refused(folder, content, words):
    folder.write("a.yaml", GOOD_POD)
    folder.write("known.json", content)
    status, _, err = folder.run("check", "a.yaml", "--baseline", "known.json")
    assert (status, words in err) == (2, True)


def test_no_baseline_is_written_from_input_that_was_not_all_read(folder):
    folder.write("a.yaml", BAD_POD)
    assert folder.run("check", "a.yaml", "gone.yaml", "--write-baseline", "known.json")[0] == 2
    assert not os.path.exists("known.json")


def test_several_processes_report_what_one_does(tmp_path):
    repository(tmp_path, 320)
    (tmp_path / "group-1/broken.yaml").write_text("a: [\n")
    for name in ("missed", "other"):
        near = deployment(f"{name}-app", affinity=repels(f"{name}_app", HOSTNAME))
        (tmp_path / f"a-{name}.json").write_text(json.dumps(near))
    (tmp_path / "z.json").write_text(json.dumps(deployment("other_app")))
    serial, forked = (berth("check", tmp_path, "--format", "json", "--jobs", jobs) for jobs in (1, 2))
    assert (serial.returncode, serial.stdout, serial.stderr) == (forked.returncode, forked.stdout, forked.stderr)
    assert [f["name"] for f in json.loads(forked.stdout)["findings"] if f["severity"] == "warning"] == ["missed-app"]


def test_a_release_among_many_plain_files_is_still_rendered(folder):
    repository(folder.path, 300)
    folder.write("z.yaml", application("source: {repoURL: a, path: group-0}"))
    _, report = folder.report("check", ".", "--jobs", 2)
    assert (report["objects"], ["via" in f for f in report["findings"]]) == (901, [True] * 2 + [False] * 4)


def test_workers_end_with_their_parent(tmp_path):
    repository(tmp_path, 300)
    os.mkfifo(tmp_path / "never")  # opening it holds up one worker, and so the run
    with subprocess.Popen(
        [*BERTH, "check", tmp_path, tmp_path / "never", "--jobs", "2"], stdout=subprocess.PIPE
    ) as run:
        until(lambda: len(psutil.Process(run.pid).children()) == 2, "the workers to start")
        run.kill()
        assert run.communicate(timeout=60)[0] == b""  # which ends only when nobody holds the pipe


def test_without_processes_the_files_are_still_checked(folder, monkeypatch):
    def refuse(*_):
        raise OSError("no more processes")

    monkeypatch.setattr(os, "fork", refuse)
    repository(folder.path, 300)
    _, report = folder.report("check", ".", "--jobs", 2)
    assert (report["objects"], len(report["findings"])) == (900, 6)


def test_a_small_check_imports_nothing_slow(tmp_path):
    (tmp_path / "a.yaml").write_text(BAD_POD)
    script = "import sys; from webhook.cli.main import main; main(['check', 'a.yaml']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    slow = {"flask", "kubernetes", "boto3", "azure.core", "openstack", "pyVmomi", "googleapiclient", "msgspec", "yaml"}
    slow |= {"dataclasses", "multiprocessing", "webhook.scheduling", "webhook.clouds", "webhook.render.planner"}
    assert "webhook.engine" in done.stdout.split()
    assert slow.isdisjoint(done.stdout.split())


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(environment, coloured):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    subprocess.run([*BERTH, "check", "-"], input=BAD_POD.encode(), stdout=theirs, env=env, check=False)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = terminal.read(4096)
    assert b"<stdin>:9" in shown
    assert (b"\x1b[" in shown) is coloured


def test_helm_output_is_checked_and_so_is_its_source(folder):
    folder.write("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n")
    folder.write("chart/values.yaml", "gpu: true\n")
    folder.write("chart/templates/web.yaml", BAD_POD.replace("true", "{{ .Values.gpu }}"))
    rendered = subprocess.run([tool("helm"), "template", "chart"], capture_output=True, text=True, check=True).stdout
    done = berth("check", "-", stdin=rendered)
    assert done.returncode == 1
    assert "<stdin>:11: error [node-selector-invalid] Pod web (from shop/templates/web.yaml)" in done.stdout
    assert places(folder.report("check", "chart")[1]) == [("chart/templates/web.yaml", 9)]


def test_kustomize_patches_pass_and_so_does_what_they_build(folder):
    spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    base = deployment(nodeSelector={"old": "a"}, topologySpreadConstraints=[spread])
    patch = {"nodeSelector": {"$patch": "replace", "new": "b"}, "topologySpreadConstraints": [{**spread, "maxSkew": 2}]}
    del patch["topologySpreadConstraints"][0]["maxSkew"]
    folder.write("base.json", base)
    folder.write("patch.json", {**base, "spec": {"template": {"spec": patch}}})
    kustomization = {"resources": ["base.json"], "patches": [{"path": "patch.json"}]}
    folder.write("kustomization.yaml", kustomization)
    built = subprocess.run([tool("kustomize"), "build"], capture_output=True, text=True, check=True).stdout
    assert "new: b" in built
    assert "maxSkew: 1" in built
    assert berth("check", "-", stdin=built).stdout == "No findings in 1 object (1 file).\n"
    assert folder.report("check", ".")[1]["findings"] == []


def test_with_a_cluster_it_finds_what_cannot_run_there(folder):
    folder.write("cluster.json", {"apiVersion": "v1", "kind": "List", "items": [node("n1"), node("n2"), pod_on("n1")]})
    folder.write("fits.json", deployment("one", replicas=1, affinity=repels("one", HOSTNAME)))
    folder.write("full.json", deployment("two", replicas=2, affinity=repels("two", HOSTNAME)))
    folder.write("never.json", deployment("three", replicas=3, affinity=repels("three", HOSTNAME)))
    folder.write("patch.json", {**deployment("one"), "spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}})
    assert folder.report("check", ".")[1]["findings"] == []
    status, report = folder.report("check", ".", "--cluster", "cluster.json", "--fail-on", "warning")
    found = [(f["file"], f["rule"]) for f in report["findings"]]
    assert report["objects"] == 4  # the snapshot is no manifest
    assert (status, found) == (1, [("full.json", "rollout-deadlock"), ("never.json", "unschedulable")])


def pod_on(name):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "other"}, "spec": {"nodeName": name}}


def test_real_repositories_have_only_their_true_findings(folder):
    corpus = ROOT.parent / "shared/corpus"
    if not corpus.is_dir():
        pytest.skip("no corpus of real manifests beside the checkout")
    _, report = folder.report("check", corpus)
    assert report["unreadable"] == []
    others = [f for f in report["findings"] if f["rule"] != "deprecated-topology-label"]
    assert [(os.path.basename(f["file"]), f["rule"]) for f in others] == [
        ("cluster-affinity.yaml", "budget-blocks-drain"),  # one CloudNativePG instance
        ("demo-windows.yaml", "tolerates-cordon"),
        ("activator-hpa.yaml", "budget-blocks-drain"),  # 80% of the autoscaler's one replica, as is the next
        ("webhook-hpa.yaml", "budget-blocks-drain"),
        ("cockroachdb-statefulset.yaml", "budget-blocks-drain"),  # 67% of 3 rounds up to 3
        ("cleanup-job.yaml", "node-selector-invalid"),
    ]
