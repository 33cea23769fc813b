"""Nothing outside the repository is read. Beside each `repo/` lies `outside/`, with made-up secrets."""

import json
import os
import tarfile

import pytest

from tests.support.checking import places
from tests.support.rendering import (
    BAD_TOLERATION,
    application,
    chart,
    flux_kustomization,
    helm_release,
    passing_on,
    patch,
    workload,
)
from webhook import api

SELECTOR = "nodeSelector: {a: hunter2 hunter2}"  # a finding would quote it
OUTSIDE = {
    "token": "hunter2 hunter2",
    "token.env": "k=hunter2 hunter2\nhunter2=a",
    "values.yaml": SELECTOR,
    "patch.yaml": patch(pod=SELECTOR),
    "base/kustomization.yaml": "resources: [web.yaml]",
    "base/web.yaml": workload("theirs", SELECTOR),
    **chart("db", SELECTOR),
}
API = chart("api", passing_on("nodeSelector"))
PRINTS = 'nodeSelector: {a: {{ .Files.Get "%s" | quote }} }'
INTO_SELECTOR = """
replacements:
  - source: {kind: ConfigMap, fieldPath: data.k}
    targets: [{select: {kind: Deployment}, fieldPaths: [spec.template.spec.nodeSelector.a]}]
"""


class Link(str):
    pass


def overlay(fields):
    return {"kustomization.yaml": f"resources: [web.yaml]\n{fields}", "web.yaml": workload(pod="nodeSelector: {a: b}")}


def argo(source):
    return {"app.yaml": application(f"source: {{repoURL: a, {source}}}")}


WAYS_OUT = {
    "a linked manifest": {"a.yaml": Link("OUT/base/web.yaml")},
    "a linked folder": {"a": Link("../outside/base")},
    "a link to a link": {"a.yaml": Link("b"), "b": Link("OUT/base/web.yaml")},
    "a chart's file": {**chart("api", PRINTS % "a"), "api/a": Link("OUT/token")},
    "a chart's folder": {**chart("api", PRINTS % "a/token"), "api/a": Link("OUT")},
    "a subchart's file": {**API, **chart("api/charts/b", PRINTS % "a"), "api/charts/b/a": Link("OUT/token")},
    "a link into .git": {**chart("api", PRINTS % "a"), "api/a": Link("../.git/config"), ".git/config": "hunter2 a"},
    "a template": {**API, "api/templates/a.yaml": Link("OUT/base/web.yaml")},
    "default values": {**API, "api/values.yaml": Link("OUT/values.yaml")},
    "values beside a chart": {**API, "api/values-a.yaml": Link("OUT/values.yaml")},
    "a subchart": {**API, "api/charts/db": Link("OUT/db")},
    "the folder of subcharts": {**API, "api/charts": Link("OUT")},
    "a packaged subchart": {**API, "api/charts/db-1.0.0.tgz": Link("OUT/db.tgz")},
    "a dependency": chart("api", more="dependencies: [{name: db, version: 1.0.0, repository: 'file://OUT/db'}]"),
    "a resource": {"kustomization.yaml": "resources: [../outside/base/web.yaml]"},
    "a base": {"kustomization.yaml": "resources: [../outside/base]"},
    "a base's kustomization": {**overlay("bases: [b]"), "b/kustomization.yaml": Link("OUT/base/kustomization.yaml")},
    "a generator's file": overlay("configMapGenerator: [{name: a, files: [k=OUT/token]}]" + INTO_SELECTOR),
    "a generator's envs": overlay("configMapGenerator: [{name: a, envs: [OUT/token.env]}]" + INTO_SELECTOR),
    "a Secret's envs": overlay("secretGenerator: [{name: a, env: OUT/token.env}]"),
    **{
        field.partition(":")[0]: overlay(field)
        for field in (
            "components: [OUT/base]",
            "patches: [{path: OUT/patch.yaml}]",
            "patchesStrategicMerge: [OUT/patch.yaml]",
            "replacements: [{path: OUT/token}]",
            "openapi: {path: OUT/token}",
            "crds: [OUT/token]",
            "configurations: [OUT/token]",
            "transformers: [OUT/patch.yaml]",
            "helmGlobals: {chartHome: OUT}\nhelmCharts: [{name: db}]",
        )
    },
    "helmCharts' values": {
        **chart("charts/api", passing_on("nodeSelector")),
        **overlay("helmCharts: [{name: api, valuesFile: OUT/values.yaml}]"),
    },
    "Flux's valuesFiles": {**API, "r.yaml": helm_release(chart_spec="valuesFiles: [../outside/values.yaml]")},
    "Flux's components": {"a/w.yaml": workload(), "f.yaml": flux_kustomization("a", "components: [OUT/base]")},
    "a file in Flux's folder": {"a/w.yaml": Link("OUT/base/web.yaml"), "f.yaml": flux_kustomization("a")},
    "Argo CD's valueFiles": {**API, **argo("path: api, helm: {valueFiles: [../../outside/values.yaml]}")},
    "Argo CD's globs": {**API, **argo("path: api, helm: {valueFiles: ['../../outside/v*.yaml']}")},
    "a file in Argo CD's folder": {"a/w.yaml": Link("OUT/base/web.yaml"), **argo("path: a")},
    "the policy's values": {
        **API,
        "policy.txt": "render: {charts: [{path: api, values: [OUT/values.yaml]}]}",
    },
    "the policy's chart": {**chart("a"), "policy.txt": "render: {charts: [{path: OUT/db, values: [a/values.yaml]}]}"},
    "a device": {**chart("api", more="dependencies: [{name: db, version: 1.0.0}]"), "api/a": Link("/dev/zero")},
}


@pytest.fixture
def repo(folder, monkeypatch):
    """Returns a function that writes files and links into the repository, which is the working folder."""
    outside = folder.path / "outside"
    folder.write_all({f"outside/{name}": text for name, text in OUTSIDE.items()})
    with tarfile.open(outside / "db.tgz", "w:gz") as archive:
        archive.add(outside / "db", "db")
    folder.path /= "repo"
    folder.write("policy.txt", "{}")
    monkeypatch.chdir(folder.path)

    def write(files):
        for name, content in files.items():
            folder.write_all({name: content.replace("OUT", str(outside))})
            if isinstance(content, Link):
                os.remove(name)
                os.symlink(content.replace("OUT", str(outside)), name)

    return write


@pytest.mark.parametrize("files", WAYS_OUT.values(), ids=WAYS_OUT)
def test_what_leads_out_is_not_read_and_is_listed(folder, repo, files):
    repo({".git/config": "", "pod.yaml": workload("ours"), **files})
    status, out, err = folder.run("check", ".", "--policy", "policy.txt", "--strict", "--format", "json")
    assert "hunter2" not in out + err
    assert (status, any("not read: it leads" in entry["reason"] for entry in json.loads(out)["unchecked"])) == (2, True)


@pytest.mark.parametrize("name", ["a linked folder", "a chart's file", "a base", "a generator's file", "a dependency"])
def test_with_no_checkout_the_named_folder_is_the_boundary(folder, repo, name):
    repo(WAYS_OUT[name])
    _, out, _ = folder.run("check", folder.path)
    assert ("hunter2" in out, "leads out of the named paths" in out) == (False, True)


def test_with_no_checkout_an_overlay_is_named_without_its_base_and_reads_nothing_else(folder, repo):
    generator = "configMapGenerator: [{name: a, files: [k=../token]}]"
    repo({"base/kustomization.yaml": "resources: [w.yaml]", "base/w.yaml": workload(pod=BAD_TOLERATION), "token": "a"})
    repo({"prod/kustomization.yaml": f"resources: [../base]\n{generator}"})
    _, report = folder.report("check", "prod")
    assert (places(report["findings"]), places(report["unchecked"])) == (
        [("base/w.yaml", 15)],
        [("prod/kustomization.yaml", 2)],
    )


def test_a_link_that_a_hook_names_is_not_followed_out(folder, repo):
    repo({".git/config": "", "a.yaml": Link("OUT/base/web.yaml")})
    assert [entry.file for entry in api.check("a.yaml").unchecked] == ["a.yaml"]
    status, out, err = folder.run("patch", ".")
    assert (status, "hunter2" in out + err) == (2, False)


def test_a_chart_at_the_top_is_not_given_the_git_folder(folder, repo):
    repo({**chart(".", PRINTS % ".git/config", name="a"), ".git/config": "hunter2 hunter2"})
    assert folder.run("check", ".", "--strict")[:2] == (0, "No findings in 1 object (3 files).\n")


def test_links_inside_the_repository_keep_working(folder, repo):
    repo(
        {
            ".git/config": "",
            **chart("apps/api", '{{ include "placement" . | nindent 6 }}\n' + PRINTS % "files/pool"),
            "lib/helpers.tpl": '{{ define "placement" }}' + BAD_TOLERATION + "{{ end }}",
            "lib/pool": "a b",
            "lib/web.yaml": workload(pod=BAD_TOLERATION),
            "apps/api/templates/_helpers.tpl": Link("../../../lib/helpers.tpl"),
            "apps/api/files": Link("../../lib"),
            "apps/api/.helmignore": "venv/",
            "apps/api/venv/python": Link("OUT/token"),
            "apps/web/kustomization.yaml": "resources: [web.yaml]",
            "apps/web/web.yaml": Link("../../lib/web.yaml"),
        }
    )
    _, report = folder.report("check", "apps")
    assert sorted(finding["via"] for finding in report["findings"]) == ["chart apps/api"] * 2 + ["overlay apps/web"]
    assert report["unchecked"] == []


@pytest.mark.parametrize("files", [{}, API, overlay("patches: [{path: api/a.yaml}]")])
def test_a_pipe_is_not_opened(folder, repo, files):
    repo({"api/w.txt": "", "pod.yaml": workload("ours"), **files})
    os.mkfifo("api/a.yaml")
    reasons = [entry["reason"] for entry in folder.report("check", ".")[1]["unchecked"]]
    assert reasons
    assert all(reason.endswith("it is a pipe, a socket or a device") for reason in reasons)


@pytest.mark.parametrize("has_git", [True, False])
@pytest.mark.parametrize("flag", ["--policy", "--baseline", "--cluster"])
def test_a_flags_file_may_be_a_link_but_not_out(folder, repo, flag, has_git):
    content = {
        "--policy": "{}",
        "--baseline": '{"berthBaseline": 1, "findings": []}',
        "--cluster": '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}',
    }
    repo({"w.yaml": workload(), "real": content[flag], "in": Link("real"), "out": Link("OUT/token.env")})
    repo({".git/config": ""} if has_git else {})
    assert folder.run("check", "w.yaml", flag, "in")[0] == 0
    status, _, err = folder.run("check", "w.yaml", flag, "out")
    assert (status, "a link leads out of the repository" in err) == (2, True)


def test_a_baseline_is_not_written_through_a_link(folder, repo):
    repo({"w.yaml": workload(), "known.txt": Link("OUT/token"), "ci": Link("OUT")})
    assert [folder.run("check", "w.yaml", "--write-baseline", name)[0] for name in ("known.txt", "ci/token")] == [0, 2]
    assert (folder.path.parent / "outside/token").read_text() == OUTSIDE["token"]
    assert (os.path.islink("known.txt"), "berthBaseline" in (folder.path / "known.txt").read_text()) == (False, True)


def test_the_programs_get_none_of_the_jobs_variables(folder, monkeypatch):
    for name in ("helm", "kustomize"):
        folder.write(f"bin/{name}", f"#!/bin/sh\nenv > {folder.path}/{name}.env\n")
        os.chmod(f"bin/{name}", 0o700)
    monkeypatch.setenv("PATH", str(folder.path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("CI_TOKEN", "hunter2")
    folder.write_all({**API, **overlay("")})
    folder.run("check", ".")
    assert ["hunter2" in (folder.path / f"{name}.env").read_text() for name in ("helm", "kustomize")] == [False] * 2
