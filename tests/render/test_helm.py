"""Charts, with the real helm."""

import os
import subprocess
import tarfile

import pytest

from tests.support.checking import places
from tests.support.process import tool
from tests.support.rendering import BAD_TOLERATION, chart, passing_on, workload

PASSES = passing_on("tolerations", "nodeSelector", "affinity")
BAD = f"{BAD_TOLERATION} # <-\n"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

LINES = {
    "the default values, once for all values files": {
        **chart("api", PASSES, values=f"a: 1\n{BAD}"),
        "api/values-a.yaml": "a: 2\n",
    },
    "the values that the template uses, not their twin": chart(
        "api",
        "tolerations: {{ toYaml .Values.server.tolerations | nindent 8 }}",
        values=f"worker:\n  tolerations: [{{key: a, operator: Exists}}]\nserver:\n  {BAD}",
    ),
    "each of two equal values, though only one is used": chart(
        "api", "tolerations: {{ toYaml .Values.b.tolerations | nindent 8 }}", values=f"a:\n  {BAD}b:\n  {BAD}"
    ),
    "the file that sets one key of a mapping": {
        **chart("api", PASSES, values="nodeSelector:\n  disk: ssd\n"),
        "api/prod.yaml": "nodeSelector:\n  gpu: a b # <-\n",
    },
    "a value that the template puts under its own key": chart(
        "api", "tolerations:\n  - key: a\n    operator: {{ .Values.how }}", values="other: Bogus\nhow: Bogus # <-\n"
    ),
    "the branch of the template that is taken": chart(
        "api",
        "{{- if .Values.a }}\n" + f"{BAD_TOLERATION}\n" + "{{- else }}\n" + BAD + "{{- end }}",
        values="a: false\n",
    ),
    "an item whose index varies with the values": {
        **chart(
            "api",
            "tolerations:\n{{- if .Values.more }}\n- {key: a, operator: Exists}\n{{- end }}\n- operator: Bogus # <-",
        ),
        "api/values-a.yaml": "more: true\n",
    },
    "a helper": {
        **chart("api", '{{- include "placement" . | nindent 6 }}'),
        "api/templates/_helpers.tpl": '{{- define "placement" -}}\n' + BAD + "{{- end }}\n",
    },
    "a key that the template misspells": chart(
        "api", "nodeselector: # <-\n  {{- toYaml .Values.nodeSelector | nindent 8 }}", values="nodeSelector: {a: b}\n"
    ),
    "quotes that the template lacks": chart("api", "nodeSelector:\n  gpu: {{ .Values.gpu }} # <-", values='gpu: "1"\n'),
    "a row of a string for tpl": chart(
        "api",
        "affinity: {{ tpl .Values.affinity . | nindent 8 }}",
        values=f"""
        affinity: |
          podAntiAffinity:
            {REQUIRED}:
              - labelSelector:
                  matchLabels: {{app: "{{{{ .Chart.Name }}}}"}}
                topologyKey: kubernetes.io/host-name # <-
        """,
    ),
    "a whole block of the wrong type": chart("api", PASSES, values="a: 1\ntolerations: # <-\n  key: a\n"),
    "a global value, once for the chart and its subchart": {
        **chart("api", "tolerations: {{ toJson .Values.global.tolerations }}", values=f"global:\n  {BAD}"),
        **chart("api/charts/db", "tolerations: {{ toJson .Values.global.tolerations }}"),
    },
    "a subchart's own values": {**chart("api"), **chart("api/charts/db", PASSES, values=BAD)},
    "a subchart's values in its parent, under an alias": {
        **chart("api", values=f"store:\n  {BAD}", more="dependencies: [{name: db, version: 1.0.0, alias: store}]"),
        **chart("api/charts/db", PASSES),
    },
    "a subchart that is never enabled": {
        **chart(
            "api", values="db: {on_: false}\n", more="dependencies: [{name: db, version: 1.0.0, condition: db.on_}]"
        ),
        **chart("api/charts/db", BAD),
    },
    "a library elsewhere in the repository": {
        **chart(
            "api",
            '{{- include "placement" . | nindent 6 }}',
            more="dependencies: [{name: common, version: 1.0.0, repository: 'file://../common'}]",
        ),
        "common/Chart.yaml": "apiVersion: v2\nname: common\nversion: 1.0.0\ntype: library\n",
        "common/templates/_a.tpl": '{{- define "placement" -}}\n' + BAD + "{{- end }}\n",
    },
    "values in ci/ for a chart that demands some": {
        **chart("api", PASSES + 'hostname: {{ required "name it" .Values.host }}'),
        "api/ci/a.yaml": f"host: a\n{BAD}",
    },
    "the values of a part that is switched off": chart("api", values=f"worker:\n  enabled: false\n  {BAD}"),
    "a key that the chart does not read": {**chart("api", PASSES), "api/values-a.yaml": "node_selector: {a: b} # <-\n"},
    "no finding for a spelling that is the chart's own": chart(
        "api", "nodeSelector: {{ toJson .Values.nodeselector }}", values="nodeselector: {a: b}\n"
    ),
    "no finding for what the chart quotes": chart(
        "api",
        "nodeSelector:\n{{- range $k, $v := .Values.nodeSelector }}\n  {{ $k }}: {{ quote $v }}\n{{- end }}",
        values="nodeSelector: {gpu: true}\n",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("files", LINES.values(), ids=LINES)
def test_a_finding_is_at_the_line_to_edit(folder, files):
    folder.check_marks(files)


def test_a_line_that_is_not_certain_is_not_given(folder):
    folder.write_all(chart("api", 'tolerations: {{ list (dict "operator" "Bogus") | toJson }}'))
    _, report = folder.report("check", ".")
    assert places(report["findings"]) == [("api/templates/deployment.yaml", 0)]
    assert folder.run("check", ".")[1].startswith("api/templates/deployment.yaml: error")


def test_a_packaged_subchart(folder):
    folder.write_all({**chart("api", values=f"db:\n  {BAD}"), **chart("db", PASSES + "nodeselector: {a: b}")})
    os.mkdir("api/charts")
    with tarfile.open("api/charts/db-1.0.0.tgz", "w:gz") as archive:
        archive.add("db")
    assert places(folder.report("check", "api")[1]["findings"]) == [
        ("api/charts/db-1.0.0.tgz", 0),
        ("api/values.yaml", 2),
    ]


def test_a_spelling_that_a_packaged_subchart_reads_is_no_mistake(folder):
    reads = "{{ if .Values.never }}nodeSelector: {{ toJson .Values.nodeselector }}{{ end }}"
    folder.write_all({**chart("api", values="db: {nodeselector: {a: b}}"), **chart("db", reads)})
    subprocess.run(
        [tool("helm"), "package", "db", "-d", "api/charts"],
        env={"HOME": str(folder.path), "KUBECONFIG": os.devnull},
        check=True,
        capture_output=True,
    )
    assert folder.report("check", "api")[1]["findings"] == []


def test_a_chart_is_rendered_without_what_it_would_download(folder):
    dependencies = """
    dependencies:
      - {name: db, version: 1.0.0, repository: "https://charts.invalid"}
      - {name: cache, version: 1.0.0, repository: "https://charts.invalid", condition: cache.enabled}
    """
    folder.write_all(chart("api", BAD, values=f"cache: {{enabled: false}}\ndb:\n  {BAD}", more=dependencies))
    status, report = folder.report("check", ".")
    assert [finding["severity"] for finding in report["findings"]] == ["error", "warning"]
    assert (status, places(report["findings"])) == (1, folder.marked())
    assert places(report["unchecked"]) == [("api/Chart.yaml", 6)]


def test_a_chart_that_will_not_render_is_unchecked_and_shows_no_value(folder):
    folder.write_all(chart("api", '{{ fail (print "weak: " .Values.password) }}', values=f"password: hunter2\n{BAD}"))
    status, report = folder.report("check", ".")
    (entry,) = report["unchecked"]
    assert "api/templates/deployment.yaml:15" in entry["reason"]
    assert entry["reason"].endswith("weak: ...")
    assert (status, places(report["findings"])) == (0, folder.marked())
    assert folder.run("check", ".", "--strict")[0] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "vias"),
    [
        ("api/values-a.yaml", ["chart api with values-a.yaml"]),
        ("api/templates/deployment.yaml", ["chart api with values-a.yaml", "chart api with values-b.yaml"]),
        ("api/templates", ["chart api with values-a.yaml", "chart api with values-b.yaml"]),
    ],
)
def test_a_named_file_brings_in_its_chart(folder, path, vias):
    folder.write_all({**chart("api", PASSES), "api/values-a.yaml": BAD, "api/values-b.yaml": BAD})
    assert [finding["via"] for finding in folder.report("check", path)[1]["findings"]] == vias


def test_the_policy_gives_more_values(folder):
    entry = {"path": "api", "values": ["env/all.yaml", "env/prod.yaml"], "namespace": "shop", "releaseName": "prod"}
    folder.write_all({**chart("api", PASSES), "env/all.yaml": BAD_TOLERATION, "env/prod.yaml": BAD})
    folder.write("policy.txt", {"render": {"charts": [entry]}})
    (finding,) = folder.report("check", ".", "--policy", "policy.txt")[1]["findings"]
    assert [finding[key] for key in ("file", "namespace", "name")] == ["env/prod.yaml", "shop", "prod-api"]
    os.remove("env/all.yaml")
    status, _, err = folder.run("check", ".", "--policy", "policy.txt")
    assert (status, "env/all.yaml is missing" in err) == (2, True)


def test_helm_is_told_the_policys_version(folder):
    condition = '{{- if semverCompare "<1.30-0" .Capabilities.KubeVersion.Version }}\n'
    folder.write_all(chart("api", condition + BAD + "{{- end }}"))
    folder.write("policy.txt", {"kubernetesVersion": "1.29"})
    assert [folder.run("check", ".", *flags)[0] for flags in ([], ["--policy", "policy.txt"])] == [0, 1]


def test_without_helm_one_line_says_what_to_do(folder, monkeypatch):
    folder.write_all(
        {**chart("a", PASSES, values=BAD), **chart("b"), "b/values-x.yaml": "a: 1\n", "c.yaml": workload()}
    )
    monkeypatch.setenv("PATH", str(folder.path))
    status, _, err = folder.run("check", ".")
    assert (status, err.count("\n")) == (2, 1)
    assert "2 charts (a, b): put helm 3.16 or later on PATH, or pass --no-render" in err
    status, report = folder.report("check", ".", "--no-render")
    assert (status, places(report["unchecked"])) == (0, [("a/Chart.yaml", 1), ("b/Chart.yaml", 1)])
    assert places(report["findings"]) == folder.marked()
    assert folder.run("check", ".", "--exclude", "templates")[0] == 0


@pytest.mark.parametrize("name", ["text", "json", "sarif", "junit", "github"])
def test_piped_output_keeps_the_templates_name(folder, name):
    folder.write_all(chart("api", BAD))
    folder.write("out.txt", subprocess.run([tool("helm"), "template", "api"], capture_output=True, text=True).stdout)
    status, out, _ = folder.run("check", "out.txt", "--format", name)
    assert (status, "api/templates/deployment.yaml" in out) == (1, True)
