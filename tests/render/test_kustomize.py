"""Overlays, with the real kustomize."""

import os

import pytest

from tests.support.checking import places
from tests.support.process import tool
from tests.support.rendering import BAD_TOLERATION, chart, passing_on, patch, workload

BAD = f"{BAD_TOLERATION} # <-"
ON_BASE = "resources: [../base]\n"
SPREAD = "maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {}"
NEAR_CACHE = """
affinity:
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: zone, labelSelector: {matchLabels: {app: cache}}}
"""


def base(*documents):
    return {"base/kustomization.yaml": "resources: [all.yaml]\n", "base/all.yaml": "---\n".join(documents)}


def operation(op, path, value, target="web"):
    """An entry of `patches`."""
    rows = f"    - op: {op}\n      path: /spec/template/spec/{path}\n      value: {value}\n"
    return f"- target: {{name: {target}}}\n  patch: |\n{rows}"


LINES = {
    "the base, once for all overlays": {
        **base(workload(pod=BAD)),
        "a/kustomization.yaml": ON_BASE + "namePrefix: a-\n",
        "b/Kustomization": ON_BASE + "namespace: b\n",
    },
    "the right one of two like objects, after a prefix": {
        **base(workload("db", BAD), workload("web-db", BAD_TOLERATION)),
        "a/kustomization.yaml": f"{ON_BASE}namePrefix: web-\npatches:\n"
        + operation("add", "tolerations", "[]", "web-db"),
    },
    "the last of two patches": {
        **base(workload(pod=BAD_TOLERATION)),
        "a/kustomization.yaml": ON_BASE + "patches: [{path: one.yaml}, {path: two.yaml}]\n",
        "a/one.yaml": patch(pod=BAD_TOLERATION),
        "a/two.yaml": patch(pod=BAD),
    },
    "the base, where a like patch is for another object": {
        **base(workload("web", BAD), workload("db")),
        "a/kustomization.yaml": ON_BASE + "patchesStrategicMerge: [db.yaml]\n",
        "a/db.yaml": patch("db", BAD),
    },
    "a patch that selects by label, and not one that selects nothing": {
        **base(workload()),
        "a/kustomization.yaml": ON_BASE
        + "patches: [{path: one.yaml, target: {kind: Deployment}}, {path: two.yaml, target: {labelSelector: a=b}}]\n",
        "a/one.yaml": patch("any", BAD),
        "a/two.yaml": patch("any", BAD_TOLERATION),
    },
    "a component": {
        **base(workload()),
        "a/kustomization.yaml": ON_BASE + "components: [../spot]\n",
        "spot/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches:\n"
        + operation("add", "nodeSelector", "{a: b c} # <-"),
    },
    "a component that nothing uses": {
        **base(workload()),
        "spot/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches:\n"
        + operation("add", "tolerations/-", "{key: a, operator: Bogus} # <-"),
    },
    "an item that an operation adds, and one that it moves": {
        **base(workload(pod="tolerations:\n  - {key: a, operator: Bogus} # <-")),
        "a/kustomization.yaml": f"{ON_BASE}patches:\n{operation('add', 'tolerations/0', '{key: b, effect: No} # <-')}",
    },
    "a key in an operation's path": {
        **base(workload()),
        "a/kustomization.yaml": f"{ON_BASE}patches:\n{operation('add', 'nodeselector # <-', '{a: b}')}",
    },
    "fields of constraints that are merged by key": {
        **base(
            workload(
                pod=f"""
                topologySpreadConstraints:
                  - {{topologyKey: a, {SPREAD}}}
                  - {{topologyKey: b, minDomains: 0, {SPREAD}}} # <-
                """
            )
        ),
        "a/kustomization.yaml": ON_BASE + "patches: [{path: one.yaml}]\n",
        "a/one.yaml": patch(
            pod="""
            topologySpreadConstraints:
              - topologyKey: b
                whenUnsatisfiable: DoNotSchedule
                maxSkew: 0 # <-
            """
        ),
    },
    "a PatchTransformer": {
        **base(workload(pod=BAD_TOLERATION)),
        "a/kustomization.yaml": ON_BASE + "transformers: [t.yaml]\n",
        "a/t.yaml": "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: t}\npath: one.yaml\n",
        "a/one.yaml": patch(pod=BAD),
    },
    "a budget that an overlay's replicas make too strict": {
        **base(
            workload(spec="replicas: 3"),
            "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: web}\nspec:\n  minAvailable: 2 # <-\n"
            "  selector: {matchLabels: {app: web}}\n",
        ),
        "a/kustomization.yaml": ON_BASE,
        "b/kustomization.yaml": ON_BASE + "replicas: [{name: web, count: 2}]\n",
    },
    "the label that overwrites a selector": {
        **base(workload(pod=NEAR_CACHE)),
        "a/kustomization.yaml": ON_BASE + "commonLabels:\n  env: a\n  app: web # <-\n",
        "b/kustomization.yaml": ON_BASE + "labels:\n  - includeSelectors: true\n    pairs: {app: shop} # <-\n",
    },
    "no finding where pods and their own selector are relabelled alike": {
        **base(workload("cache", NEAR_CACHE), workload("web", NEAR_CACHE.replace("cache", "web"))),
        "a/kustomization.yaml": ON_BASE + "commonLabels: {app: shop}\n",
        "b/kustomization.yaml": ON_BASE + "labels: [{pairs: {app: shop}, includeTemplates: true}]\n",
    },
    "no finding for what every overlay replaces": {
        **base(workload(pod="nodeSelector: {pool: _TO_BE_SET_}")),
        "a/kustomization.yaml": f"{ON_BASE}patches:\n{operation('replace', 'nodeSelector/pool', 'a')}",
    },
    "the values of a chart in helmCharts": {
        **chart("a/charts/api", passing_on("tolerations")),
        "a/kustomization.yaml": f"namePrefix: a-\nhelmCharts:\n  - name: api\n    valuesInline:\n      {BAD}\n",
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("files", LINES.values(), ids=LINES)
def test_a_finding_is_at_the_line_to_edit(folder, files):
    folder.check_marks(files)


def overlays(folder, *names):
    folder.write_all(base(workload(pod=BAD)))
    folder.write_all({f"{name}/kustomization.yaml": f"{ON_BASE}namespace: {name}\n" for name in names})


def test_via_names_the_overlays_in_which_it_is_not_let_off(folder):
    overlays(folder, "a", "b", "c", "d")
    exemption, ignore = {"namespaces": ["a"], "reason": "its own"}, {"files": ["d"], "reason": "a sample"}
    folder.write("policy.txt", {"exemptions": [exemption], "ignores": [ignore]})
    _, report = folder.report("check", ".", "--policy", "policy.txt")
    assert [(f["namespace"], f["via"]) for f in report["findings"]] == [("b", "overlay b, overlay c")]
    assert folder.report("check", ".", "--exclude", "base")[1]["findings"] == []


def test_a_baseline_outlives_rendering_and_new_overlays(folder):
    overlays(folder, "b")
    assert folder.run("check", "base/all.yaml", "--write-baseline", "plain.txt")[0] == 0
    assert folder.run("check", ".", "--write-baseline", "rendered.txt")[0] == 0
    assert (folder.path / "plain.txt").read_text() == (folder.path / "rendered.txt").read_text()
    overlays(folder, "a")
    status, report = folder.report("check", ".", "--baseline", "plain.txt")
    assert (status, report["suppressed"]["baseline"]) == (0, 1)


def test_a_value_that_a_replacement_sets_has_no_line(folder):
    target = "{select: {kind: Deployment}, fieldPaths: [spec.template.spec.nodeSelector.a]}"
    source = "{kind: Deployment, fieldPath: spec.template.spec.hostname}"
    folder.write_all(base(workload(pod="hostname: a b\nnodeSelector: {a: b}")))
    folder.write("a/kustomization.yaml", f"{ON_BASE}replacements: [{{source: {source}, targets: [{target}]}}]\n")
    assert places(folder.report("check", ".")[1]["findings"]) == [("a/kustomization.yaml", 0)]


def test_what_is_local_is_checked_beside_a_remote_base(folder):
    remote = "https://user:token@git.invalid/a/b//c?ref=v1"
    patches = operation("add", "tolerations", "[{operator: Bogus}] # <-", "theirs")
    folder.write_all({"kustomization.yaml": f"resources:\n- web.yaml\n- {remote}\npatches:\n{patches}"})
    folder.write("web.yaml", workload(pod=BAD))
    _, report = folder.report("check", ".")
    reason = "https://git.invalid/a/b//c is not in this repository; `berth fetch` downloads it"
    assert report["unchecked"] == [{"file": "kustomization.yaml", "line": 3, "reason": reason}]
    assert places(report["findings"]) == folder.marked()


@pytest.mark.parametrize(
    ("kustomization", "words"),
    [
        ("resources: [../base, gone.yaml]", 'names "gone.yaml", which is missing'),
        ("resources: [../base, .]", "a includes itself"),
        ("resources: [../base]\nresorces: []", 'the unknown field "resorces"'),
        ("resources: [../base, ../base]", "already registered"),
        ("resources: [../base]\npatches: [{patch: 'a: ['}]", "not valid YAML"),
    ],
)
def test_the_base_of_an_overlay_that_fails_is_still_checked(folder, kustomization, words):
    folder.write_all({**base(workload(pod=BAD)), "a/kustomization.yaml": kustomization})
    _, report = folder.report("check", ".")
    (entry,) = report["unchecked"]
    assert (entry["file"], words in entry["reason"]) == ("a/kustomization.yaml", True), entry
    assert places(report["findings"]) == folder.marked()


def test_a_broken_manifest_in_an_overlay_fails_the_run(folder):
    folder.write_all({**base(workload() + " a: ["), "a/kustomization.yaml": ON_BASE})
    status, _, err = folder.run("check", ".")
    assert (status, err.count("\n"), "base/all.yaml:15: not valid YAML" in err) == (2, 1, True)


def test_a_named_patch_brings_in_its_overlay_and_a_named_resource_does_not(folder):
    folder.write_all({**base(workload(pod=BAD)), "a/kustomization.yaml": ON_BASE + "patches: [{path: p/one.json}]"})
    folder.write("a/p/one.json", patch(pod="nodeSelector: {a: b}"))
    assert [f["via"] for f in folder.report("check", "a/p/one.json")[1]["findings"]] == ["overlay a"]
    assert ["via" in f for f in folder.report("check", "base/all.yaml")[1]["findings"]] == [False]


def test_kubectl_stands_in_for_kustomize_and_with_neither_the_files_are_read(folder, monkeypatch):
    overlays(folder, "a")
    os.mkdir("bin")
    monkeypatch.setenv("PATH", str(folder.path / "bin"))
    status, report = folder.report("check", ".")
    assert (status, places(report["findings"])) == (1, folder.marked())
    assert "kustomize or kubectl must be on PATH" in report["unchecked"][0]["reason"]
    os.symlink(tool("kubectl"), "bin/kubectl")
    _, report = folder.report("check", ".")
    assert ([f["via"] for f in report["findings"]], report["unchecked"]) == (["overlay a"], [])
