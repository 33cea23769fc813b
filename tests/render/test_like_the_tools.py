"""What a release renders to is what Helm, Kustomize, Flux, Argo CD and Helmfile would apply."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from tests.support.objects import node
from tests.support.process import tool
from tests.support.rendering import application, flux_kustomization, helm_release, resource, workload
from webhook.policy import Policy
from webhook.render import envsubst
from webhook.render.entries import Manifest, Unchecked
from webhook.render.inputs import InputReader, read_applied
from webhook.render.options import ReadOptions

pytestmark = pytest.mark.slow

# A chart that says what it was given.
ECHO = """
apiVersion: example.com/v1
kind: Echo
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }} }
values: {{ toJson .Values }}
version: {{ .Capabilities.KubeVersion.Minor | quote }}
budgets: {{ .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }}
widgets: {{ .Capabilities.APIVersions.Has "example.com/v1/Widget" }}
"""
HOOK = "apiVersion: example.com/v1\nkind: Hook\nmetadata: {name: a, annotations: {helm.sh/hook: %s}}\n"
SOURCE = "sources: [{alias: a, kind: GitRepository, name: flux-system}]\n"
ARTIFACT = "{kind: ExternalArtifact, name: shop}"


def echo(folder="api", values=""):
    metadata = "{apiVersion: v2, name: api, version: 1.0.0}"
    return {f"{folder}/Chart.yaml": metadata, f"{folder}/values.yaml": values, f"{folder}/templates/a.yaml": ECHO}


def argo(settings="", *, path="api", key="source"):
    return {"release.yaml": application(f"{key}: {{repoURL: a, path: {path}, {settings}}}")}


def config_map(**data):
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "v"}, "data": data})


def flux(spec, **data):
    return {**echo(), "release.yaml": helm_release(spec) + f"---\n{config_map(**data)}"}


def generated(release, spec):
    generator = resource("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "a", SOURCE + spec, "")
    return {"release.yaml": f"{release}---\n{generator}"}


def applied(folder, files, path="release.yaml"):
    """The rendered objects. Nothing may be unchecked."""
    folder.write_all(files)
    entries = list(read_applied([path], ReadOptions(Policy())))
    assert [entry for entry in entries if not isinstance(entry, Manifest)] == []
    return [entry.obj for entry in entries if entry.render]


def at(key, more=""):
    return f"{{kind: ConfigMap, name: v, valuesKey: k, targetPath: {key}{more}}}"


VALUES = {
    "Argo CD's build variables": (
        argo("helm: {parameters: [{name: a, value: '$ARGOCD_APP_NAME/${ARGOCD_APP_NAMESPACE}/$NONE/$$'}]}"),
        {"a": "api/shop//$"},
    ),
    "a variable in the name of a values file": (
        {**argo("helm: {valueFiles: [$ARGOCD_APP_NAME.yaml]}"), "api/api.yaml": "a: 1"},
        {"a": 1},
    ),
    "--set-string after --set, and lists": (
        argo(
            "helm: {parameters: [{name: a, value: '1', forceString: true}, {name: a, value: '2'},"
            r" {name: b, value: '{1,x\,y}'}, {name: c, value: 'x,y'}, {name: d, value: '{1}', forceString: true}]}"
        ),
        {"a": "1", "b": [1, "x,y"], "c": "x,y", "d": ["1"]},
    ),
    "file parameters": ({**argo("helm: {fileParameters: [{name: a.b, path: f}]}"), "api/f": "1"}, {"a": {"b": "1"}}),
    "override files, the Application's own last": (
        {
            **argo("helm: {valuesObject: {a: 1, b: 1}, parameters: [{name: c, value: '1'}]}"),
            "api/.argocd-source.yaml": "helm: {valuesObject: {b: 2, d: 2}, parameters: []}",
            "api/.argocd-source-api.yaml": "helm: {valuesObject: {d: 3}}",
            "api/.argocd-source-other.yaml": "helm: {valuesObject: {d: 4}}",
        },
        {"a": 1, "b": 2, "d": 3},
    ),
    "globs at any depth, with a named file in its own place": (
        {
            **argo("helm: {valueFiles: ['/env/**/*.yaml', ../env/a.yaml, 'v-[ab].yaml']}"),
            "env/a.yaml": "a: named",
            "env/b.yaml": "{a: b, b: b, c: b}",
            "env/x/y/c.yaml": "b: c",
            "api/v-a.yaml": "d: 1",
            "api/deeper/v-b.yaml": "d: 2",
        },
        {"a": "named", "b": "c", "c": "b", "d": 1},
    ),
    "a glob that may match nothing": (argo("helm: {valueFiles: ['no/*.yaml'], ignoreMissingValueFiles: true}"), {}),
    "an optional file of another source": (
        {
            "release.yaml": application(
                "sources: [{ref: v, repoURL: a}, {repoURL: a, path: api, helm: "
                "{valueFiles: [$v/env/a.yaml, $v/env/no.yaml, '$v/env/b*'], ignoreMissingValueFiles: true}}]"
            ),
            "env/a.yaml": "a: 1",
            "env/b.yaml": "b: 1",
        },
        {"a": 1, "b": 1},
    ),
    "the hydrator's dry source": (
        {"release.yaml": application("sourceHydrator: {drySource: {path: api, helm: {values: 'a: 1'}}}")},
        {"a": 1},
    ),
    "settings for Helm, over a kustomization": (
        {**argo("helm: {values: 'a: 1'}"), "api/kustomization.yaml": "resources: []"},
        {"a": 1},
    ),
    "Flux's literal": (flux(f"valuesFrom: [{at('a', ', literal: true')}]", k="{true,'"), {"a": "{true,'"}),
    "Flux's typed and quoted values": (flux(f"valuesFrom: [{at('a')}]", k="'1'"), {"a": "1"}),
    "a targetPath inside the inline values": (
        flux(f"valuesFrom: [{at('a.b')}]\nvalues: {{a: {{b: 1}}}}", k="2"),
        {"a": {"b": 2}},
    ),
    "a targetPath at their top": (flux(f"valuesFrom: [{at('a')}]\nvalues: {{a: 1}}", k="2"), {"a": 1}),
    "an optional key": (flux("valuesFrom: [{kind: ConfigMap, name: v, optional: true}]", k="1"), {}),
    "an artifact whose values are merged": (
        {
            **generated(
                resource("helm.toolkit.fluxcd.io/v2", "HelmRelease", "api", f"chartRef: {ARTIFACT}"),
                "artifacts: [{name: shop, copy: [{from: '@a/api/**', to: '@artifact/'},"
                " {from: '@a/prod.yaml', to: '@artifact/values.yaml', strategy: Merge}]}]",
            ),
            "api/values.yaml": "{a: 1, b: 1}",
            "prod.yaml": "b: 2",
        },
        {"a": 1, "b": 2},
    ),
}


@pytest.mark.parametrize(("files", "values"), VALUES.values(), ids=VALUES)
def test_the_values_that_a_chart_gets(folder, files, values):
    assert [obj["values"] for obj in applied(folder, {**echo(), **files})] == [values]


def test_the_values_of_a_helmfile(folder):
    helmfile = """
    releases:
      - name: web
        namespace: shop
        chart: ../api
        values: [a.yaml, b.yaml.gotmpl, {c: inline}]
        set: [{name: d, value: "1"}, {name: e, values: [1, x]}]
        setString: [{name: f, value: 1}]
      - {name: retired, chart: ../api, installed: false}
    """
    files = {"env/web.yaml": helmfile, "env/a.yaml": "{a: a, b: a}", "env/b.yaml.gotmpl": "{b: b, c: b}"}
    (obj,) = applied(folder, {**echo(), **files, "helmfile.yaml": "helmfiles: ['env/w*.yaml']"}, "helmfile.yaml")
    assert obj["metadata"] == {"name": "web", "namespace": "shop"}
    assert obj["values"] == {"a": "a", "b": "b", "c": "inline", "d": 1, "e": [1, "x"], "f": "1"}


HELM_CHARTS = [
    *(
        f"{file}valuesInline: {{a: inline, b: {{x: inline}}, l: [1], c: null}}, valuesMerge: {how}"
        for how in ("override", "merge", "replace")
        for file in ("valuesFile: prod.yaml, ", "")
    ),
    "valuesFile: prod.yaml, valuesMerge: replace, additionalValuesFiles: [more.yaml]",
    "kubeVersion: '1.29', apiVersions: [example.com/v1/Widget], nameTemplate: named, skipTests: true",
    "releaseName: web, namespace: own, skipHooks: true",
]


@pytest.mark.parametrize("fields", HELM_CHARTS)
def test_helm_charts_come_out_as_kustomize_builds_them(folder, fields):
    version = "" if "kubeVersion" in fields else "kubeVersion: '1.34', "
    ours = applied(
        folder,
        {
            **echo("base/charts/api", "{a: own, b: {x: own, z: own}, c: own, d: own}"),
            "base/charts/api/templates/test.yaml": HOOK % "test",
            "base/kustomization.yaml": f"helmCharts: [{{name: api, {version}{fields}}}]",
            "base/prod.yaml": "{a: file, b: {w: file}, l: [2, 3], d: null}",
            "base/more.yaml": "a: more",
            "top/kustomization.yaml": "resources: [../base]\nnamespace: top",
        },
        "top",
    )
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder.path), "KUBECONFIG": os.devnull}
    built = subprocess.run([tool("kustomize"), "build", "--enable-helm", "top"], capture_output=True, env=environment)
    assert ours == list(yaml.safe_load_all(built.stdout)), built.stderr


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ("", ["34", True, False]),
        ("helm: {kubeVersion: 1.29.0, apiVersions: [example.com/v1/Widget]}", ["29", False, True]),
    ],
)
def test_what_a_chart_is_told_of_the_cluster(folder, settings, told):
    (obj,) = applied(folder, {**echo(), **argo(settings)})
    assert [obj[key] for key in ("version", "budgets", "widgets")] == told


DEFINITION = {"group": "example.com", "names": {"kind": "Widget"}, "versions": [{"name": "v1", "served": True}]}


@pytest.mark.parametrize(
    "more",
    [
        {"berthSnapshot": {"version": 1, "apiVersions": ["example.com/v1/Widget"]}},
        {"items": [{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}}]},
        {"items": [{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": DEFINITION}]},
    ],
)
def test_a_chart_knows_the_kinds_of_the_snapshots_cluster(folder, more):
    condition = '{{ if .Capabilities.APIVersions.Has "example.com/v1/Widget" }}\n%s{{ end }}'
    folder.write_all({**echo(), "api/templates/a.yaml": condition % workload()})
    folder.write("c.txt", {"apiVersion": "v1", "kind": "List", **more, "items": [node("n1"), *more.get("items", ())]})
    assert [folder.report("check", ".", *flags)[1]["objects"] for flags in ([], ["--cluster", "c.txt"])] == [0, 1]
    assert len(folder.report("explain", ".", "--cluster", "c.txt")[1]["workloads"]) == 1


@pytest.mark.parametrize(
    ("settings", "kinds"),
    [("", ["Deployment"]), ("helm: {}", ["Deployment"]), ("helm: {skipTests: true}", ["Echo"])],
)
def test_argo_cd_chooses_its_tool(folder, settings, kinds):
    files = {
        "api/kustomization.yaml": "resources: [w.yaml]",
        "api/w.yaml": workload(),
        "api/templates/t.yaml": HOOK % "test",
    }
    assert [obj["kind"] for obj in applied(folder, {**echo(), **files, **argo(settings)})] == kinds


def test_argo_cd_applies_a_folder_without_what_is_marked_to_be_skipped(folder):
    files = {
        "a/kustomization.yaml": "{}",
        "a/b/w.yaml": workload(),
        "a/x.yaml": "# +argocd:skip-file-rendering\n" + workload("x"),
    }
    found = applied(folder, {**files, **argo("directory: {recurse: true}", path="a")})
    assert [obj["metadata"] for obj in found] == [{"name": "web", "namespace": "shop"}]


@pytest.mark.parametrize(
    ("settings", "edit"),
    [
        ("", []),
        (", labelWithoutSelector: true", ["--without-selector"]),
        (", labelWithoutSelector: true, labelIncludeTemplates: true", ["--without-selector", "--include-templates"]),
    ],
)
def test_argo_cds_labels_come_out_as_kustomize_edit_adds_them(folder, settings, edit):
    files = {
        "a/kustomization.yaml": "resources: [w.yaml]\nnamespace: shop\ncommonLabels: {part: own}",
        "a/w.yaml": workload(),
    }
    ours = applied(
        folder, {**files, **argo(f"kustomize: {{commonLabels: {{env: $ARGOCD_APP_NAME}}{settings}}}", path="a")}
    )
    subprocess.run(
        [tool("kustomize"), "edit", "add", "label", *edit, "env:api"], cwd="a", check=True, capture_output=True
    )
    assert ours == list(
        yaml.safe_load_all(subprocess.run([tool("kustomize"), "build", "a"], capture_output=True).stdout)
    )


@pytest.mark.parametrize(("strategy", "patched"), [("combined", ["Echo", "Hook"]), ("nohooks", ["Echo"])])
def test_flux_post_renderers_patch_the_chart(folder, strategy, patched):
    secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
    patches = [
        {"target": {"group": "example.com"}, "patch": "- {op: add, path: /patched, value: 1}"},
        {"patch": secret},
    ]
    second = [{"target": {"kind": "Echo"}, "patch": "- {op: replace, path: /patched, value: 2}"}]
    renderers = json.dumps([{"kustomize": {"patches": entries}} for entries in (patches, second)])
    files = {"api/templates/hook.yaml": HOOK % "pre-install", "api/templates/secret.yaml": secret}
    found = applied(folder, {**flux(f"postRenderStrategy: {strategy}\npostRenderers: {renderers}"), **files})
    assert {obj["kind"]: obj["patched"] for obj in found if "patched" in obj} == dict(
        zip(patched, (2, 1), strict=False)
    )
    assert len(found) == 2


COPIES = {
    "the inside of a folder": ("./prod", "{from: '@a/apps/**', to: '@artifact/', exclude: ['*-old.yaml']}", ["web"]),
    "a folder with its name": ("./x/prod", "{from: '@a/apps/prod', to: '@artifact/x/'}", ["old", "web"]),
    "a pattern": ("./apps", "{from: '@a/apps/*/web.yaml', to: '@artifact/'}", ["dev", "web"]),
    "a later file over an earlier": (
        "./",
        "{from: '@a/apps/prod/web.yaml', to: '@artifact/'}, {from: '@a/apps/dev/web.yaml', to: '@artifact/web.yaml'}",
        ["dev"],
    ),
}
APPS = {"apps/prod/web.yaml": workload(), "apps/prod/a-old.yaml": workload("old"), "apps/dev/web.yaml": workload("dev")}


@pytest.mark.parametrize(("path", "copies", "names"), COPIES.values(), ids=COPIES)
def test_an_artifact_has_what_its_generator_copies(folder, path, copies, names):
    release = flux_kustomization(path, source="shop").replace("GitRepository", "ExternalArtifact")
    found = applied(folder, {**APPS, **generated(release, f"artifacts: [{{name: shop, copy: [{copies}]}}]")})
    assert sorted(obj["metadata"]["name"] for obj in found) == names


def test_a_finding_in_an_artifact_is_in_the_file_that_was_copied(folder):
    release = flux_kustomization("./", source="app-prod").replace("GitRepository", "ExternalArtifact")
    copy = "{from: '@a/apps/{env}/**', to: '@artifact/'}"
    spec = f"pathPattern: '@a/apps/{{env}}'\nartifacts: [{{name: 'app-{{env}}', copy: [{copy}]}}]"
    files = {
        "apps/prod/kustomization.yaml": "resources: [w.yaml]",
        "apps/prod/w.yaml": workload(pod="nodeSelector: {a: b c} # <-"),
    }
    (finding,) = folder.check_marks({**files, **generated(release, spec)})
    assert finding["via"] == "overlay apps/prod with Kustomization flux-system/apps from release.yaml"


def test_flux_applies_a_folder_without_what_its_source_ignores(folder):
    files = {**APPS, "apps/.hidden/a.yaml": workload("hidden"), ".sourceignore": "*-old.yaml\n/apps/dev/"}
    found = applied(folder, {**files, "release.yaml": flux_kustomization("apps")})
    assert sorted(obj["metadata"]["name"] for obj in found) == ["hidden", "web"]


def test_flux_may_substitute_with_no_variables(folder):
    release = flux_kustomization("a", "postBuild: {substituteStrategy: Always}")
    (obj,) = applied(folder, {"a/w.yaml": workload(spec="replicas: ${COUNT:=3}"), "release.yaml": release})
    assert obj["spec"]["replicas"] == 3


@pytest.mark.parametrize(
    ("written", "expanded"),
    [
        ("${A^} ${A^^} ${UP,} ${UP,,} ${#A}", "Eu-west-1a EU-WEST-1A aB ab 10"),
        ("${A:3} ${A:3:4} ${A:99}", "west-1a west "),
        ("${A#*-} ${A##*-} ${A%-*} ${A%%-*} ${A#x}", "west-1a 1a eu-west eu eu-west-1a"),
        ("${A/-/_} ${A//-/} ${A/#eu/us} ${A/%a/b}", "eu_west-1a euwest1a us-west-1a eu-west-1b"),
        ("${NONE:=${A}} ${EMPTY-x} ${A:-x}", "eu-west-1a x eu-west-1a"),
        ("$${A} $A ${NONE} ${NONE^^}", "${A} $A ${NONE} ${NONE^^}"),
    ],
)
def test_the_forms_of_a_variable(written, expanded):
    assert envsubst.expand(written, {"A": "eu-west-1a", "UP": "AB", "EMPTY": ""}.get, complete=True) == expanded


def test_each_render_says_what_it_reads_and_a_copy_says_the_same(folder, monkeypatch, tmp_path_factory):
    folder.write_all(
        {
            **echo(),
            "base/kustomization.yaml": "resources: [r.yaml]\nconfigMapGenerator: [{name: a, envs: [absent.env]}]",
            "base/r.yaml": helm_release(chart_spec="valuesFiles: [prod.yaml]"),
            "prod.yaml": "a: 1",
            "other/w.yaml": workload(),
            "app.yaml": application("source: {repoURL: 'https://git.invalid/theirs', path: other}"),
        }
    )

    def read():
        reader = InputReader(
            ["."], ReadOptions(Policy(), remotes=["https://git.invalid/ours"], may_defer=lambda _: False)
        )
        gaps = [entry.file for entry in reader.entries() if isinstance(entry, Unchecked)]
        return gaps, {planned.via: planned.reads for planned in reader.planned if planned.via}

    gaps, reads = read()
    overlay = {
        "base/r.yaml",
        "base/absent.env",
        *(f"base/{name}" for name in ("kustomization.yaml", "kustomization.yml", "Kustomization")),
    }
    release = {"api", "prod.yaml"}  # the release itself is compared, and not the files that it comes of
    assert reads == {
        "chart api": {"api"},
        "overlay base": overlay,
        "chart api with HelmRelease shop/api from base": release,
    }
    monkeypatch.chdir(shutil.copytree(folder.path, tmp_path_factory.mktemp("copy") / "repo"))
    assert (gaps, read()) == (["app.yaml"], (gaps, reads))
