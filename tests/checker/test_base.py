"""`berth check --base`, in real repositories."""

import os
import shutil
import subprocess

import pytest

from tests.support.checking import BAD_POD, GOOD_POD, WARNED_POD, budget, places
from tests.support.explaining import deployed, priority_class, quota, wants
from tests.support.generated import named
from tests.support.objects import deployment, repels
from tests.support.rendering import (
    BAD_TOLERATION,
    application,
    chart,
    flux_kustomization,
    helm_release,
    passing_on,
    workload,
)
from tests.support.repository import PROD, WEB, app, commit, git, overlay, snapshot, told
from webhook.render import programs

pytestmark = pytest.mark.slow
POLICY = ("--policy", "policy.yaml")
MISTAKE = [("toleration-invalid", "web", "")]


def since(folder, *arguments, base="HEAD", paths=(".",)):
    return folder.report("check", *paths, "--base", base, *arguments)[1]


def refusal(folder, *arguments):
    status, _, error = folder.run("check", *arguments)
    assert status == 2
    return error


@pytest.fixture
def runs(monkeypatch):
    """Holds the name of each program that is run."""
    names, run = [], programs.run

    def counted(command, *arguments, **options):
        names.append(os.path.basename(command[0]))
        return run(command, *arguments, **options)

    monkeypatch.setattr(programs, "run", counted)
    return names


def test_what_has_only_moved_is_not_new(folder):
    other = BAD_POD.replace("web", "other")
    commit(folder, {"a.yaml": f"{BAD_POD}---\n{other}"})
    (folder.path / "a.yaml").unlink()
    folder.write_all({"apps/b.yaml": f"# A comment\n{BAD_POD}", "c.yaml": other})
    report = since(folder)
    assert (report["findings"], report["suppressed"]["base"], report["base"]) == ([], 2, "HEAD")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"0.yaml": BAD_POD}, [("0.yaml", 9)]),
        ({"a.yaml": f"{BAD_POD}---\n{BAD_POD}"}, [("a.yaml", 19)]),
        ({"a.yaml": BAD_POD.replace("web", "new") + f"---\n{BAD_POD}"}, [("a.yaml", 9)]),
        ({"a.yaml": BAD_POD + "    ssd: true\n"}, [("a.yaml", 10)]),
        ({"a.yaml": BAD_POD.replace("true", "1")}, [("a.yaml", 9)]),
        ({"a.yaml": GOOD_POD, "b.yaml": BAD_POD}, [("b.yaml", 9)]),
    ],
)
def test_another_copy_of_a_mistake_is_new(folder, files, expected):
    commit(folder, {"a.yaml": BAD_POD, "b.yaml": GOOD_POD})
    folder.write_all(files)
    assert places(since(folder)["findings"]) == expected


def test_a_baseline_excuses_no_copy_of_what_the_base_has(folder):
    commit(folder, {"a.yaml": BAD_POD})
    folder.run("check", ".", "--write-baseline", "known.json")
    folder.write("a.yaml", f"{BAD_POD}---\n{BAD_POD}")
    assert places(since(folder, "--baseline", "known.json")["findings"]) == [("a.yaml", 19)]


def test_it_works_from_any_folder_and_with_absolute_paths(folder, monkeypatch):
    commit(folder, {"apps/a.yaml": BAD_POD, "apps/deep/b.yaml": GOOD_POD})
    folder.write("apps/deep/b.yaml", BAD_POD.replace("web", "new"))
    for cwd, path in [("apps", "."), ("apps/deep", ".."), (".", folder.path), ("..", folder.path.name)]:
        monkeypatch.chdir(folder.path / cwd)
        assert [finding["name"] for finding in since(folder, paths=[path])["findings"]] == ["new"]


def test_the_base_is_where_the_branch_parted(folder):
    commit(folder, {"a.yaml": BAD_POD})
    git("branch", "topic")
    commit(folder, {"a.yaml": GOOD_POD})
    git("checkout", "-q", "topic")
    commit(folder, {"b.yaml": BAD_POD.replace("web", "new")})
    report = since(folder, base="main")
    assert (places(report["findings"]), "main has moved on" in report["notes"][0]) == ([("b.yaml", 9)], True)


def test_nothing_of_the_repository_is_run_or_written(folder, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "pod.yaml").write_text(BAD_POD.replace("web", "linked"))
    (folder.path / "link.yaml").symlink_to(outside / "pod.yaml")
    commit(folder, {"a.yaml": BAD_POD, ".gitattributes": "*.yaml export-ignore filter=mark", ".gitignore": "kept.yaml"})
    folder.write("kept.yaml", BAD_POD.replace("web", "kept"))
    git("add", "-f", "kept.yaml")
    commit(folder)
    git("update-index", "--assume-unchanged", "a.yaml")
    for key in ("filter.mark.clean", "filter.mark.smudge", "core.fsmonitor"):
        git("config", key, f"touch {outside}/ran; cat")
    (folder.path / "link.yaml").unlink()
    folder.write_all({"link.yaml": BAD_POD.replace("web", "linked"), "a.yaml": BAD_POD + "    ssd: true\n"})

    def state():
        return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in folder.path.rglob("*")}

    before = state()
    assert places(since(folder)["findings"]) == [("a.yaml", 10), ("link.yaml", 9)]
    assert (state(), (outside / "ran").exists()) == (before, False)


def test_each_obstacle_has_its_advice(folder, monkeypatch, tmp_path_factory):
    folder.write("a.yaml", GOOD_POD)
    assert "in no Git repository" in refusal(folder, ".", "--base", "main")
    for _ in range(3):
        commit(folder)
    first, second = git("rev-parse", "HEAD~2", "HEAD~1").split()
    assert "Git knows no such revision" in refusal(folder, ".", "--base", "mian")
    assert "Git knows no such revision" in refusal(folder, ".", "--base=--all")
    assert "it is empty" in refusal(folder, ".", "--base", "")
    assert "standard input" in refusal(folder, "-", "--base", "main")
    assert "does not go with --base" in refusal(folder, ".", "--base", "main", "--write-baseline", "b.json")
    git("config", "uploadpack.allowAnySHA1InWant", "true")
    git("clone", "-q", "--depth=1", folder.path.as_uri(), clone := tmp_path_factory.mktemp("clone"))
    monkeypatch.chdir(clone)
    assert "fetch-depth: 0" in refusal(folder, ".", "--base", "HEAD~1")
    git("fetch", "-q", "--depth=1", "origin", first, second)
    assert "too shallow" in refusal(folder, ".", "--base", first)
    assert since(folder, base=second)["findings"] == []


def test_a_submodule_is_compared_too(folder, monkeypatch):
    folder.write("vendor/a.yaml", BAD_POD)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git("-C", "vendor", *arguments)
    commit(folder)
    folder.write("vendor/b.yaml", BAD_POD)
    assert places(since(folder)["findings"]) == [("vendor/b.yaml", 9)]


def overlays(*names, pod=""):
    files = {"base/kustomization.yaml": "resources: [web.yaml]", "base/web.yaml": workload(pod=pod)}
    return files | {f"{name}/kustomization.yaml": "resources: [../base]\n" for name in names}


def tolerating(operator):
    operation = f"{{op: add, path: /spec/template/spec/tolerations, value: [{{key: a, operator: {operator}}}]}}"
    return f"resources: [../base]\npatches: [{{target: {{kind: Deployment}}, patch: '- {operation}'}}]"


def test_only_what_the_change_reaches_is_rendered(folder, runs):
    commit(folder, {**overlays("a", "b", "c"), **chart("api", passing_on("tolerations")), "api/prod.yaml": "a: 1"})
    assert (since(folder, "--strict")["unreadable"], runs) == ([], [])
    folder.write("b/kustomization.yaml", "resources: [../base]\nnamespace: b")
    assert (since(folder)["notes"], runs) == (
        ["Not rendered, since the change cannot reach them: 3 renders."],
        ["kustomize"] * 2,
    )
    folder.write_all({"base/web.yaml": workload(pod=BAD_TOLERATION), "api/values.yaml": BAD_TOLERATION})
    assert [(f["file"], f["via"]) for f in since(folder)["findings"]] == [
        ("api/values.yaml", "chart api"),
        ("base/web.yaml", "overlay a, overlay b, overlay c"),
    ]


def test_a_mistake_is_new_for_each_overlay_that_did_not_have_it(folder):
    commit(folder, {**overlays("dev", pod=BAD_TOLERATION), "prod/kustomization.yaml": tolerating("Exists")})
    shutil.move("dev", "test")
    assert since(folder)["findings"] == []
    shutil.move("test", "dev")
    folder.write_all(
        {"dev/kustomization.yaml": tolerating("Exists"), "prod/kustomization.yaml": "resources: [../base]"}
    )
    assert [finding["via"] for finding in since(folder)["findings"]] == ["overlay prod"]
    shutil.rmtree("dev")
    assert [finding["via"] for finding in since(folder)["findings"]] == ["overlay prod"]


def test_a_base_that_has_lost_its_last_overlay_is_judged(folder):
    commit(folder, {**overlays(pod=BAD_TOLERATION), "prod/kustomization.yaml": tolerating("Exists")})
    shutil.rmtree("prod")
    assert told(since(folder)) == MISTAKE


def test_a_render_that_bears_on_the_changed_one_is_run(folder):
    pool = named(
        "karpenter.sh/v1", "NodePool", "p", spec={"template": {"metadata": {"labels": {"kubernetes.io/arc": "a"}}}}
    )
    files = {"budgets/b.json": budget(minAvailable=1), "pools/p.json": pool, "web/w.json": deployment(replicas=2)}
    commit(
        folder,
        files
        | {f"{os.path.dirname(file)}/kustomization.yaml": f"resources: [{file[-6:]}]" for file in files}
        | {"x.yaml": ""},
    )
    for name in ("budgets", "web"):
        folder.write(f"{name}/kustomization.yaml", f"namespace: shop\nresources: [{name[0]}.json]")
    commit(folder)
    folder.write("web/w.json", deployment(replicas=1, nodeSelector={"kubernetes.io/arc": "a"}))
    assert told(since(folder)) == told(folder.report("check", ".")[1]) == [("budget-blocks-drain", "web", "")]


def test_of_the_releases_in_one_overlay_only_the_edited_one_is_rendered(folder, runs):
    def release(name, values=""):
        return helm_release(f"valuesFrom: [{{kind: ConfigMap, name: settings}}]\n{values}").replace(
            "name: api", f"name: {name}"
        )

    settings = {
        "namespace": "shop",
        "generatorOptions": {"disableNameSuffixHash": True},
        "configMapGenerator": [{"name": "settings", "files": ["values.yaml"]}],
    }
    commit(
        folder,
        {
            **chart("api", passing_on("tolerations", "nodeSelector")),
            "flux.yaml": flux_kustomization("./apps"),
            "apps/a.yaml": release("a"),
            "apps/b.yaml": release("b"),
            "settings/kustomization.yaml": settings,
            "settings/values.yaml": "a: 1",
        },
    )
    folder.write("apps/a.yaml", release("a", "values: {nodeSelector: {pool: a}}"))
    assert (since(folder)["unchecked"], runs.count("helm")) == ([], 2)
    folder.write("settings/values.yaml", BAD_TOLERATION)
    assert [finding["via"].count("HelmRelease") for finding in since(folder)["findings"]] == [2]


def test_a_dependency_that_helm_has_packed_counts_for_both_sides(folder):
    folder.write_all(chart("db", BAD_TOLERATION))
    (folder.path / "api/charts").mkdir(parents=True)
    subprocess.run(["tar", "czf", "api/charts/db-1.0.0.tgz", "db"], check=True)
    shutil.rmtree("db")
    asks = "dependencies: [{name: db, version: 1.0.0, repository: 'https://charts.invalid'}]"
    commit(folder, {**chart("api", more=asks), ".gitignore": "*.tgz"})
    folder.write("api/values.yaml", "a: 1")
    report = since(folder)
    assert (report["findings"], report["suppressed"]["base"]) == ([], 1)


def test_what_cannot_be_checked_is_listed_if_the_change_touches_it(folder):
    remote = helm_release(path="api", source="{kind: HelmRepository, name: charts}")
    commit(folder, {"a.yaml": remote, "b.yaml": remote.replace("name: api", "name: b"), "c.yaml": BAD_POD + "]"})
    status, report = folder.report("check", ".", "--base", "HEAD", "--strict")
    assert (status, "3 things that could not be checked at HEAD either" in report["notes"][0]) == (0, True)
    folder.write_all({"a.yaml": remote + "  values: {replicas: 9}\n", "c.yaml": "# Edited\n" + BAD_POD + "]"})
    status, report = folder.report("check", ".", "--base", "HEAD")
    assert (status, places(report["unchecked"]), len(report["unreadable"])) == (2, [("a.yaml", 1)], 1)


def test_an_edit_is_placed_with_all_that_its_cluster_gets(folder, runs):
    files = {"clusters/prod.json": snapshot(), "policy.yaml": {"clusters": [PROD]}}
    commit(folder, {**app("orders", 9), **app("search", 2), **files})

    def with_replicas(replicas, environment="prod"):
        folder.write(f"apps/search/overlays/{environment}/kustomization.yaml", overlay("search", replicas))
        return told(since(folder, *POLICY))

    assert (with_replicas(40, "dev"), runs) == ([], ["kustomize"] * 2)
    assert with_replicas(6) == [("no-room", "search", "prod")]
    commit(folder)
    assert (with_replicas(5), with_replicas(7)) == ([], [("no-room", "search", "prod")])


def test_a_changed_snapshot_or_policy_is_a_change(folder):
    clusters = {"clusters": [{**PROD, "paths": ["w.json"]}]}
    files = {"w.json": deployment(replicas=6, **wants(cpu="1")), "old.yaml": WARNED_POD}
    commit(folder, {**files, "clusters/prod.json": snapshot(), "policy.yaml": clusters})
    folder.write("clusters/prod.json", snapshot(nodes=1))
    assert told(since(folder, *POLICY)) == [("no-room", "web", "prod")]
    assert told(since(folder, "--cluster", "clusters/prod.json", paths=["w.json"])) == [("no-room", "web", "")]
    commit(folder)
    (rule,) = {finding["rule"] for finding in folder.report("check", "old.yaml")[1]["findings"]}
    folder.write("policy.yaml", {**clusters, "rules": {rule: "error"}})
    assert told(since(folder, *POLICY)) == [(rule, "web", "")]


def test_a_new_policy_brings_only_what_needs_its_cluster(folder):
    commit(folder, {"apps/w.json": deployment(nodeSelector={"pool": "none"}), "apps/pod.yaml": BAD_POD})
    folder.write_all({"clusters/prod.json": snapshot(), "policy.yaml": {"clusters": [{**PROD, "paths": ["apps"]}]}})
    report = since(folder, *POLICY)
    assert (told(report), "default policy" in report["notes"][0]) == ([("unschedulable", "web", "prod")], True)
    assert since(folder, "--cluster", "clusters/prod.json")["findings"] == []


def test_a_quota_is_held_against_the_workloads_of_the_repository_too(folder):
    commit(folder, {"cluster.json": snapshot(), "web/w.json": WEB, "web/kustomization.yaml": "resources: [w.json]"})
    for hard in ({"limits.memory": "64Gi"}, {"cpu": "1"}):
        folder.write("quota.json", quota(hard, space="shop"))
        assert [finding["name"] for finding in since(folder, "--cluster", "cluster.json")["findings"]] == ["web"]


def test_a_deleted_class_harms_what_runs_with_it(folder):
    high = priority_class("high", 100)
    running = deployed(deployment("db", priorityClassName="high"), "n0")
    commit(folder, {"cluster.json": snapshot(high, *running), "high.json": high})
    os.rename("high.json", "renamed.json")
    assert since(folder, "--cluster", "cluster.json")["findings"] == []
    os.remove("renamed.json")
    (finding,) = since(folder, "--cluster", "cluster.json")["findings"]
    assert (finding["rule"], finding["file"], finding["line"]) == ("harms-running-workload", "high.json", 0)


def test_a_deleted_path_may_be_named_and_a_misspelt_one_may_not(folder):
    commit(folder, {"apps/a.yaml": BAD_POD})
    shutil.rmtree("apps")
    assert folder.run("check", "apps", "--base", "HEAD")[0] == 0
    assert "aps" in refusal(folder, "aps", "--base", "HEAD")


def test_the_other_overlays_of_a_base_with_a_budget_are_not_rendered(folder):
    files = {
        "base/kustomization.yaml": "resources: [web.yaml, budget.json]",
        "base/budget.json": budget(minAvailable=1),
    }
    commit(
        folder,
        overlays("a", "b", "c") | files | {"base/web.yaml": deployment(replicas=2, affinity=repels("web", "zone"))},
    )
    folder.write("b/kustomization.yaml", "resources: [../base]\nreplicas: [{name: web, count: 1}]")
    report = since(folder)
    assert ([finding["via"] for finding in report["findings"]], "2 renders" in report["notes"][0]) == (
        ["overlay b"],
        True,
    )


def test_an_edit_to_what_a_plugin_would_render_is_not_passed(folder):
    commit(folder, {"app.yaml": application("source: {path: app, plugin: {name: nix}}"), "app/flake.nix": "a"})
    assert since(folder)["unchecked"] == []
    folder.write("app/flake.nix", "b")
    assert places(since(folder)["unchecked"]) == [("app.yaml", 1)]


def test_a_path_that_is_named_is_compared_with_what_it_was_renamed_from(folder):
    commit(folder, {"a.yaml": BAD_POD, "shop/prod/pod.yaml": BAD_POD.replace("web", "db")})
    os.rename("a.yaml", "b.yaml")
    os.rename("shop", "store")
    folder.write("store/prod/pod.yaml", "# Edited\n" + BAD_POD.replace("web", "db"))
    report = since(folder, paths=["b.yaml", "store/prod"])
    assert (report["findings"], report["suppressed"]["base"]) == ([], 2)


IGNORE = {"files": ["a.yaml"], "reason": "later"}
WEAKER = {
    "lowers no-room to off": {"rules": {"no-room": "off"}},
    "lowers mode to audit": {"mode": "audit"},
    'adds to or edits ignores ("later")': {"ignores": [{**IGNORE, "files": ["*"]}]},
    'adds to or edits exemptions ("ours")': {"exemptions": [{"namespaces": ["shop"], "reason": "ours"}]},
    "drops the cluster prod": {"clusters": []},
    "takes b.yaml from the paths of the cluster prod": {"clusters": [{**PROD, "paths": ["a.yaml"]}]},
    "another snapshot, big.json": {"clusters": [{**PROD, "snapshot": "big.json", "paths": ["a.yaml", "b.yaml"]}]},
    "raises scheduling.maxSnapshotAgeDays": {"scheduling": {"maxSnapshotAgeDays": 900}},
    "edits kubernetesVersion": {"kubernetesVersion": "1.30"},
}


def test_a_change_that_weakens_the_policy_is_told(folder):
    policy = {"clusters": [{**PROD, "paths": ["a.yaml", "b.yaml"]}], "ignores": [IGNORE]}
    files = {"a.yaml": GOOD_POD, "b.yaml": GOOD_POD, "clusters/prod.json": snapshot(), "big.json": snapshot(nodes=3)}
    commit(folder, {**files, "policy.yaml": policy})
    for said, edit in WEAKER.items():
        folder.write("policy.yaml", policy | edit)
        first = since(folder, *POLICY)["notes"][0]
        assert (first.startswith("The change may weaken this check"), said in first) == (True, True), first
    for name, said in {
        "markdown": "**The change may weaken",
        "github": "::warning file=policy.yaml,title=weaker check::",
        "codequality": '"path": "policy.yaml"',
    }.items():
        assert said in folder.run("check", ".", "--base", "HEAD", *POLICY, "-o", name)[1]
    renamed = [{**policy["clusters"][0], "name": "live"}]
    folder.write("policy.yaml", {"clusters": renamed, "rules": {"no-room": "error"}, "helpUrl": "https://example.com"})
    assert "weaken" not in str(since(folder, *POLICY)["notes"])


def test_a_change_that_loosens_the_check_without_the_policy_is_told(folder):
    files = {"clusters/prod.json": snapshot(), "policy.yaml": {"clusters": [PROD]}}
    commit(folder, {**app("orders", 1), **app("search", 1), **files})
    os.rename("apps/orders/overlays/prod", "apps/orders/overlays/live")
    assert "leaves Deployment/orders bound for no cluster in place of prod" in since(folder, *POLICY)["notes"][0]
    commit(folder)
    folder.write("a.yaml", BAD_POD)
    folder.run("check", "a.yaml", "--write-baseline", "known.json")
    assert "known.json, which excuses 1 new finding" in since(folder, "--baseline", "known.json")["notes"][0]
    folder.write("clusters/prod.json", snapshot(nodes=9))
    assert "edits clusters/prod.json" in since(folder, *POLICY)["notes"][0]


def test_the_edited_workload_is_the_one_that_lacks_room(folder):
    def sized(name, replicas):
        return {f"{name}.json": deployment(name, replicas=replicas, **wants(cpu="1"))}

    def short():
        findings = since(folder, "--cluster", "cluster.json")["findings"]
        return [(finding["name"], finding["message"]) for finding in findings]

    commit(folder, {"cluster.json": snapshot(), **sized("a", 6), **sized("b", 6)})
    for name in "ab":
        folder.write_all(sized(name, 9))
        assert [(blamed, message[:14]) for blamed, message in short()] == [(name, "7 of 9 fit now")]
        git("checkout", "-q", ".")
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}
    spec = {"scaleTargetRef": target, "minReplicas": 9, "maxReplicas": 9}
    folder.write("scaler.json", named("autoscaling/v2", "HorizontalPodAutoscaler", "scaler", spec=spec))
    assert [blamed for blamed, _ in short()] == ["a"]
    os.remove("scaler.json")
    folder.write("quota.json", quota({"cpu": "10"}))
    ((_, message),) = short()
    assert "the change leaves it alone, and edits ResourceQuota" in message
    os.remove("quota.json")
    commit(folder, sized("a", 9))
    folder.write_all(sized("a", 8))
    assert short() == []


@pytest.mark.parametrize(
    ("file", "text", "blamed"),
    [
        ("a/kustomization.yaml", "resources: [", "a/kustomization.yaml"),
        ("base/web.yaml", None, "a/kustomization.yaml"),
        ("api/Chart.yaml", "name: [", "api/Chart.yaml"),
        ("api/values-prod.yaml", "a: [", "api/values-prod.yaml"),
        ("api/templates/deployment.yaml", "{{ if }}", "api/Chart.yaml"),
        ("flux.yaml", flux_kustomization("./flux-ap"), "flux.yaml"),
        ("shop/values-live.yaml", None, "argo.yaml"),
        ("shop", None, "argo.yaml"),
        ("api/Chart.yaml", None, "api/templates/deployment.yaml"),
    ],
)
def test_a_change_that_breaks_a_render_fails(folder, file, text, blamed):
    files = {"flux.yaml": flux_kustomization("./flux-app"), "flux-app/w.yaml": workload("other")}
    files |= {
        "argo.yaml": application(
            "source: {repoURL: 'https://git.invalid/a', path: shop, helm: {valueFiles: [values-live.yaml]}}"
        )
    }
    files |= {**chart("shop"), "shop/values-live.yaml": "a: 1", **chart("api", passing_on("tolerations"))}
    files |= {"api/values-prod.yaml": "a: 1"}
    commit(folder, {**overlays("a"), **files, "cluster.json": snapshot()})
    git("rm", "-rq", file) if text is None else folder.write(file, text)
    status, report = folder.report("check", ".", "--base", "HEAD", "--cluster", "cluster.json")
    broken = [entry["file"] for entry in report["unreadable"] if entry["message"].endswith("it rendered at HEAD")]
    assert (status, blamed in broken) == (2, True), report


def test_what_never_rendered_or_is_gone_or_awaits_a_download_does_not_fail(folder):
    demanding = chart("api", "nodeSelector: {pool: {{ required `a pool` .Values.pool }} }")
    files = {"api/values-prod.yaml": "pool: a", "old/kustomization.yaml": "resources: [none.yaml]"}
    commit(folder, {**overlays("a"), **demanding, **files})
    os.remove("api/values-prod.yaml")
    folder.write_all({"old/kustomization.yaml": "resources: [", "new/kustomization.yaml": "resources: [none.yaml]"})
    folder.write("a/kustomization.yaml", "resources: ['https://charts.invalid/web.yaml']")
    status, out, _ = folder.run("check", ".", "--base", "HEAD")
    assert (status, "3 charts or overlays that will not render, 1 base or source from elsewhere" in out) == (0, True)


def test_old_gaps_fail_no_change_and_the_room_that_they_hide_is_told(folder):
    remote = helm_release(path="api", source="{kind: HelmRepository, name: charts}")
    policy = {"clusters": [{**PROD, "paths": ["prod", "./base"]}]}
    files = {"prod/release.yaml": remote, "prod/w.json": deployment("db"), "clusters/prod.json": snapshot()}
    commit(folder, {**overlays("a"), **files, "policy.yaml": policy, "tool.yaml": named("a.io/v1", "Config", "a")})
    for file, content in [
        ("prod/w.json", deployment("db", replicas=2)),
        ("clusters/prod.json", snapshot(nodes=3)),
        ("policy.yaml", {**policy, "rules": {"no-room": "error"}}),
    ]:
        folder.write(file, content)
        status, report = folder.report("check", ".", "--base", "HEAD", "--strict", *POLICY)
        assert (status, "also gets what comes of prod/release.yaml" in str(report["notes"])) == (0, True), report
        assert "Bound for none" not in str(report["notes"])
        commit(folder)
    assert folder.report("check", ".", *POLICY)[1]["notes"][0].endswith("checked without one: overlay a.")
    folder.write("policy.yaml", {"clusters": [{**PROD, "paths": ["prod", "base"]}]})
    assert places(since(folder, *POLICY)["unchecked"]) == [("base", 0)]
