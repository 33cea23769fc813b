"""A whole repository: `gitops/` has 13 mistakes, which its comments number."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.checking import places
from tests.support.objects import node
from tests.support.process import ROOT
from tests.support.rendering import BAD_TOLERATION, chart, patch, workload
from webhook import api
from webhook.model.paths import value_at
from webhook.policy import Policy
from webhook.render.alternatives import applied_together
from webhook.render.inputs import read_applied
from webhook.render.located import walk
from webhook.render.options import ReadOptions

MISTAKES = [
    ("apps/web/overlays/dev/spot.yaml", 9, "misplaced-field"),
    ("apps/web/overlays/prod/graviton.yaml", 13, "node-selector-unsatisfiable"),
    ("apps/web/overlays/staging/kustomization.yaml", 12, "toleration-invalid"),
    ("apps/web/overlays/staging/kustomization.yaml", 21, "misplaced-field"),
    ("argocd/api.yaml", 14, "topology-spread-invalid"),
    ("charts/api/values-prod.yaml", 6, "anti-affinity-all-namespaces"),
    ("charts/api/values-prod.yaml", 14, "toleration-invalid"),
    ("charts/api/values-staging.yaml", 3, "misplaced-field"),
    ("clusters/prod/api.yaml", 16, "node-selector-unsatisfiable"),
    ("infra/nodepool.yaml", 11, "node-selector-unsatisfiable"),
    ("infra/worker.yaml", 12, "well-known-label-misspelt"),
    ("infra/worker.yaml", 15, "well-known-label-misspelt"),
    ("infra/worker.yaml", 25, "budget-blocks-drain"),
]
VARIABLES = workload(pod="nodeSelector:\n  pool: ${POOL}\nhostname: ${HOST}", spec="replicas: ${COUNT:=1}")


@pytest.fixture
def gitops(folder):
    shutil.copytree(Path(__file__).with_name("gitops"), folder.path, dirs_exist_ok=True)
    return folder


@pytest.mark.slow
def test_every_mistake_is_found_once_and_as_the_manual_shows(gitops):
    status, out, _ = gitops.run("check", ".")
    found = re.findall(r"(?m)^(\S+):(\d+): \w+ \[(\S+)\]", out)
    assert (status, [(file, int(line), rule) for file, line, rule in found]) == (1, MISTAKES)
    shown = re.search(r"```console\n\$ berth check \.\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1]
    assert [row for row in shown.splitlines() if row.removesuffix("...") not in out] == []


@pytest.mark.slow
def test_the_python_api(gitops, monkeypatch):
    monkeypatch.chdir(gitops.path.parent)
    found = api.check(gitops.path)
    assert [(f.file, f.line, f.rule) for f in found] == [(str(gitops.path / file), *rest) for file, *rest in MISTAKES]
    assert found[5].via == f"chart {gitops.path}/charts/api with values-prod.yaml"
    assert [(entry.file, entry.line) for entry in found.unchecked] == [(str(gitops.path / "infra/zonal.yaml"), 12)]
    with pytest.raises(api.BerthError, match="--no-render is given"):
        api.check(gitops.path, render=False, strict=True)


@pytest.mark.slow
def test_a_value_of_the_wrong_type_anywhere_is_no_crash(gitops):
    draw = random.Random(11)
    odd = [None, 1, True, "", "a\0b", "${A}", "..", "a\nb: [", "\ud800", [], {}, [None], [[1]], {"a": None}]
    files = [path for path in sorted(gitops.path.rglob("*.yaml")) if path.parent.name != "templates"]
    for _ in range(100):
        file = draw.choice(files)
        original = file.read_text()
        documents = list(yaml.safe_load_all(original))
        *parent, step = draw.choice([path for path, _ in walk(documents) if path])
        value_at(documents, parent)[step] = draw.choice(odd)
        file.write_text("\n---\n".join(map(json.dumps, documents)))
        assert gitops.report("check", ".", "--no-render")[1]["objects"]
        file.write_text(original)


def test_a_variable_is_unchecked_until_the_policy_gives_it_a_value(folder):
    folder.write("a.yaml", VARIABLES)
    status, report = folder.report("check", ".")
    assert (status, report["findings"], places(report["unchecked"])) == (0, [], [("a.yaml", 6), ("a.yaml", 17)])
    folder.write("policy.txt", {"render": {"variables": {"POOL": "a b", "COUNT": 2}}})
    _, report = folder.report("check", ".", "--policy", "policy.txt")
    assert (places(report["findings"]), report["unchecked"]) == ([("a.yaml", 17)], [])


def test_a_variable_hides_no_other_mistake(folder):
    folder.write("a.yaml", workload(pod="nodeselector: {a: '${A}'}\ntolerations: [{key: '${B}', operator: Bogus}]"))
    assert places(folder.report("check", ".")[1]["findings"]) == [("a.yaml", 15), ("a.yaml", 16)]


@pytest.mark.parametrize(
    ("name", "content", "in_a_folder", "named"),
    [
        ("alerts.yaml", "a: 1\n b: 2\n", 0, 2),
        ("tsconfig.json", '{\n  // strict\n  "a": 1,\n}', 0, 0),
        ("role.yaml", "apiVersion: v1\nkind: Pod\n{% if a %}\n", 0, 2),
        ("pod.yaml", "apiVersion: v1\nkind: Pod\n spec: {}\n", 2, 2),
        ("pod.json", '{"apiVersion": "v1", "kind": ', 2, 2),
    ],
)
def test_a_broken_file_fails_the_run_if_it_is_a_manifest_or_was_named(folder, name, content, in_a_folder, named):
    folder.write_all({name: content, "web.yaml": workload()})
    status, report = folder.report("check", ".")
    assert (status, [entry["file"] for entry in report["unreadable" if status else "unchecked"]]) == (
        in_a_folder,
        [name],
    )
    assert folder.run("check", name, "web.yaml")[0] == named
    assert folder.run("check", ".", "--strict")[0] == 2


def test_the_summary_groups_what_is_unchecked_and_an_ignore_lets_it_off(folder):
    folder.write_all({f"{name}.yaml": VARIABLES for name in "abc"} | {"broken.yaml": "a: ["})
    out = folder.run("check", ".")[1]
    assert out.endswith("Not checked: 6 variables with no known value, 1 broken file that is no manifest.\n")
    assert "Not checked: 2 more; --format json lists all" in out
    assert folder.run("check", ".", "--strict")[2].count("\n") == 7
    folder.write("policy.txt", {"ignores": [{"files": ["*.yaml"], "reason": "set at deploy time"}]})
    assert folder.run("check", ".", "--strict", "--policy", "policy.txt")[0] == 0


@pytest.mark.slow
def test_with_a_cluster_overlays_are_alternatives_and_variables_are_not_judged(folder):
    asks = "initContainers: [{name: a, image: a, resources: {requests: {cpu: 3}}}]"
    folder.write("cluster.txt", {"apiVersion": "v1", "kind": "List", "items": [node("n1")]})
    folder.write_all({"base/kustomization.yaml": "resources: [web.yaml]", "base/web.yaml": workload(pod=asks)})
    for name, count in (("a", 1), ("b", 1), ("c", 3)):
        folder.write(
            f"{name}/kustomization.yaml",
            f"resources: [../base]\nreplicas: [{{name: web, count: {count}}}]",
        )
    folder.write_all({"variables.yaml": VARIABLES, "size.yaml": workload("size", asks.replace("3", '"${CPU}"'))})
    _, report = folder.report("check", ".", "--cluster", "cluster.txt")
    assert [(f["rule"], f["via"]) for f in report["findings"]] == [("unschedulable", "overlay c")]
    assert [file for file, _ in places(report["unchecked"])] == ["size.yaml", "variables.yaml", "variables.yaml"]


def test_the_objects_as_they_would_be_applied(folder):
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    folder.write_all(chart("api", "tolerations: {{ toJson .Values.tolerations }}", values=f"a: 1\n{BAD_TOLERATION}"))
    folder.write_all(
        {"claim.json": json.dumps(claim), "patch.yaml": patch(), "v.yaml": VARIABLES, "w.yaml": workload()}
    )
    found = list(read_applied(["."], ReadOptions(Policy())))
    rendered, stored, fragment, unknown, plain = found
    assert str(fragment).startswith("patch.yaml:1: Deployment/web is a fragment")
    tolerations = ("spec", "template", "spec", "tolerations")
    assert (rendered.file, rendered.line(), rendered.via) == ("api/templates/deployment.yaml", 1, "chart api")
    assert rendered.locate(tolerations)[:2] == ("api/values.yaml", 2)
    assert (plain.file, plain.line(("spec",)), plain.render) == ("w.yaml", 5, None)
    assert [path[-1] for path in unknown.unknown] == ["replicas", "pool", "hostname"]
    assert list(applied_together([rendered, stored, unknown, plain])) == [[stored, rendered], [stored, plain]]
