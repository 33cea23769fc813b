"""Flux and Argo CD."""

import pytest

from tests.support.checking import places
from tests.support.process import berth
from tests.support.rendering import (
    BAD_TOLERATION,
    application,
    chart,
    flux_kustomization,
    helm_release,
    passing_on,
    resource,
    workload,
)

API = chart("api", passing_on("tolerations", "nodeSelector"))
BAD = f"{BAD_TOLERATION} # <-"
ZONAL = workload(pod="nodeSelector:\n  zone: ${ZONE}", spec="replicas: ${COUNT:=2}")
REMOTE = "{kind: HelmRepository, name: theirs}"
HERE = "repoURL: https://git.invalid/shop.git"
FROM_VARIABLES = "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"


def config_map(name, data, namespace="shop"):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, namespace: {namespace}}}\ndata:\n  {data}\n"


LINES = {
    "a HelmRelease's values over its valuesFrom": {
        **API,
        "r.yaml": helm_release(f"valuesFrom: [{{kind: ConfigMap, name: v}}]\nvalues:\n  {BAD}"),
        "v.yaml": config_map("v", f"values.yaml: |\n    {BAD_TOLERATION}\n    nodeSelector: {{a: b c}} # <-"),
    },
    "a file that a generator turns into valuesFrom": {
        **API,
        "app/kustomization.yaml": """
            resources: [r.yaml]
            configMapGenerator: [{name: v, files: [values.yaml=mine.yaml], options: {disableNameSuffixHash: true}}]
            """,
        "app/r.yaml": helm_release("valuesFrom: [{kind: ConfigMap, name: v}]"),
        "app/mine.yaml": f"a: 1\n{BAD}\n",
    },
    "valuesFiles, which replace the defaults": {
        **chart(
            "api",
            passing_on("tolerations") + '{{ if and .Values.a .Values.b }}{{ fail "both" }}{{ end }}',
            values="a: 1\n",
        ),
        "r.yaml": helm_release(chart_spec="valuesFiles: [./env/prod.yaml]"),
        "env/prod.yaml": f"b: 1\n{BAD}\n",
    },
    "an overlay's patch for a HelmRelease": {
        **API,
        "base/kustomization.yaml": "resources: [r.yaml]",
        "base/r.yaml": helm_release("values: {tolerations: []}"),
        "prod/kustomization.yaml": "resources: [../base]\npatches: [{path: p.yaml}]",
        "prod/p.yaml": resource("helm.toolkit.fluxcd.io/v2", "HelmRelease", "api", f"values:\n  {BAD}"),
    },
    "a Flux Kustomization's own patch, in a folder with no kustomization": {
        "apps/a/web.yaml": workload(),
        "apps/notes.yaml": "no: manifest\n",
        "flux.yaml": flux_kustomization(
            "./apps",
            """
            patches:
              - target: {kind: Deployment}
                patch: |
                  - op: add
                    path: /spec/template/spec/nodeSelector
                    value: {a: b c} # <-
            """,
        ),
    },
    "where a variable is set": {
        "apps/web.yaml": ZONAL,
        "flux.yaml": flux_kustomization("apps", "postBuild:\n  substitute:\n    ZONE: a b # <-"),
    },
    "a variable that Flux turns into a boolean": {
        "apps/web.yaml": ZONAL.replace("${ZONE}", '"${ZONE}"'),
        "flux.yaml": flux_kustomization("apps", 'postBuild:\n  substitute:\n    ZONE: "true" # <-'),
    },
    "each cluster's own variables, in a repository that applies itself": {
        "apps/web.yaml": ZONAL,
        **{
            f"clusters/{name}/{file}": text
            for name, zone in (("a", "a"), ("b", "a b # <-"))
            for file, text in {
                "flux-system/kustomization.yaml": "resources: [sync.yaml]",
                "flux-system/sync.yaml": flux_kustomization(f"./clusters/{name}", name="flux-system"),
                "apps.yaml": flux_kustomization("./apps", FROM_VARIABLES),
                "vars.yaml": config_map("vars", f"ZONE: {zone}", "flux-system"),
            }.items()
        },
    },
    "an Application's valueFiles, values and parameters": {
        **API,
        "api/values-base.yaml": f"{BAD_TOLERATION}\nnodeSelector:\n  a: a a # <-\n",
        "app.yaml": application(
            rf"""
            source:
              {HERE}
              path: api
              helm:
                valueFiles: [values-base.yaml]
                values: |
                  tolerations: []
                  nodeSelector:
                    b: b b # <-
                parameters:
                  - name: nodeSelector.a\.io/c
                    value: "1" # <-
                  - {{name: nodeSelector.d, value: "1", forceString: true}}
            """
        ),
    },
    "an Application's patch for an overlay": {
        "web/kustomization.yaml": "resources: [web.yaml]",
        "web/web.yaml": workload(),
        "app.yaml": application(
            f"""
            source:
              {HERE}
              path: web
              kustomize:
                patches:
                  - target: {{name: web}}
                    patch: |-
                      - {{op: add, path: /spec/template/spec/nodeSelector, value: {{a: b c}}}} # <-
            """
        ),
    },
    "an app of apps": {
        **API,
        "apps/Chart.yaml": "apiVersion: v2\nname: apps\nversion: 1.0.0\n",
        "apps/values.yaml": f"api:\n  {BAD}\n",
        "apps/templates/api.yaml": application(
            f"source:\n  {HERE}\n  path: api\n  helm:\n    valuesObject: {{{{ toJson .Values.api }}}}"
        ),
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("files", LINES.values(), ids=LINES)
def test_a_finding_is_at_the_line_to_edit(folder, files):
    assert {finding["severity"] for finding in folder.check_marks(files)} == {"error"}


GAPS = {
    "a chart from a Helm repository": (
        {"r.yaml": helm_release(f"values:\n  server:\n    {BAD}", source=REMOTE)},
        "its chart is not in this repository",
    ),
    "an Application's remote chart, with values from here": (
        {
            "env/prod.yaml": BAD,
            "app.yaml": application(
                """
                sources:
                  - {repoURL: "https://charts.invalid", chart: api, helm: {valueFiles: [$here/env/prod.yaml]}}
                  - {ref: here, repoURL: "https://git.invalid/shop.git"}
                """
            ),
        },
        "its chart is not in this repository",
    ),
    "a path that is here too, in a repository that is another": (
        {
            ".git/config": '[remote "origin"]\n\turl = git@git.invalid:us/ours.git\n',
            "web/web.yaml": workload(),
            "app.yaml": application(f"source:\n  {HERE}\n  path: web"),
        },
        "its source is not in this repository",
    ),
    "a path that leaves the repository": (
        {".git/config": "", "flux.yaml": flux_kustomization("../")},
        "its source is not a folder of this repository",
    ),
    "values in a Secret": (
        {
            **API,
            "r.yaml": helm_release("valuesFrom: [{kind: Secret, name: v}, {kind: Secret, name: w, targetPath: a.b}]"),
        },
        'the values in Secret "v" are not known',
    ),
    "a variable that a Secret may set": (
        {
            "apps/web.yaml": ZONAL,
            "flux.yaml": flux_kustomization(
                "apps", "postBuild: {substitute: {ZONE: a}, substituteFrom: [{kind: Secret, name: s}]}"
            ),
        },
        "no value is known for ${COUNT}",
    ),
    "a post-renderer's field that Flux has removed": (
        {**API, "r.yaml": helm_release("postRenderers: [{kustomize: {patchesJson6902: []}}]")},
        "which Flux has removed",
    ),
    "an ApplicationSet": (
        {
            "a.yaml": resource(
                "argoproj.io/v1alpha1",
                "ApplicationSet",
                "a",
                f"template:\n  spec:\n    source:\n      helm:\n        valuesObject:\n          {BAD}",
            )
        },
        "ApplicationSet's generators",
    ),
    "values that belong to no chart": ({"db-values.yaml": BAD}, "no chart in this repository"),
}


@pytest.mark.parametrize(("files", "words"), GAPS.values(), ids=GAPS)
def test_what_cannot_be_rendered_is_listed_and_its_values_are_read(folder, files, words):
    folder.write_all(files)
    status, report = folder.report("check", ".")
    assert [words in entry["reason"] for entry in report["unchecked"]] == [True], report["unchecked"]
    assert (status, places(report["findings"])) == (0, folder.marked())


def test_a_folder_gets_its_applications_namespace_and_only_the_files_that_it_applies(folder):
    directory = "directory: {recurse: true, exclude: '{old/*,b.yaml}'}"
    folder.write_all({name: workload(pod=BAD) for name in ("web/a/a.yaml", "web/b.yaml", "web/old/c.yaml")})
    folder.write("app.yaml", application(f"source:\n  {HERE}\n  path: web\n  {directory}"))
    assert [finding["namespace"] for finding in folder.report("check", ".")[1]["findings"]] == ["shop", "", ""]


def test_a_release_in_a_pipe(folder):
    folder.write_all(API)
    done = berth("check", "-", stdin=helm_release(f"values:\n  {BAD}"))
    assert done.stdout.startswith("<stdin>:10: error [toleration-invalid] Deployment shop/api-api")
