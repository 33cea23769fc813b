"""Rendering fetches nothing, runs nothing of the repository's, writes nothing into it, and shows no Secret."""

import json
import os
import socket
import subprocess
import threading

import pytest

from tests.support.process import tool
from tests.support.rendering import BAD_TOLERATION, application, chart, workload


@pytest.fixture
def listener():
    """An address on loopback, and the connections that were made to it."""
    calls = []

    def refuse_all(server):
        while True:
            try:
                connection, _ = server.accept()
            except OSError:
                return
            calls.append(connection)
            connection.close()

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=refuse_all, args=(server,))
        thread.start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}", calls
        server.shutdown(socket.SHUT_RDWR)
        thread.join()


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.path.rglob("*")}


TRANSFORMER = "apiVersion: builtin\\nkind: {}\\nmetadata: {{name: a}}\\n{}\\n"
FETCHING = [
    "bases: [URL]",
    "components: [URL]",
    "crds: [URL]",
    "configurations: [URL]",
    "openapi: {path: URL}",
    "patches: [{path: URL}]",
    "Patches: [{PATH: URL}]",
    "patchesStrategicMerge: [URL]",
    "patchesJson6902: [{target: {kind: Deployment, name: web}, path: URL}]",
    "replacements: [{path: URL}]",
    "configMapGenerator: [{name: a, files: [a=URL], envs: [URL]}]",
    "secretGenerator: [{name: a, env: URL}]",
    "generators: [URL]",
    "validators: [URL]",
    "helmCharts: [{name: a, repo: URL, valuesFile: URL}]",
    f'transformers: ["{TRANSFORMER.format("PatchTransformer", "path: URL")}"]',
    f'transformers: ["{TRANSFORMER.format("ValueAddTransformer", "targetFilePath: URL")}"]',
    f'generators: ["{TRANSFORMER.format("ConfigMapGenerator", "files: [URL]")}"]',
]


@pytest.mark.slow
def test_kustomize_fetches_nothing(folder, listener):
    address, calls = listener
    for i, setting in enumerate(FETCHING):
        folder.write(
            f"{i}/kustomization.yaml", "resources: [web.yaml]\n" + setting.replace("URL", f"{address}/a/b.yaml")
        )
        folder.write(f"{i}/web.yaml", workload(pod=BAD_TOLERATION))
    _, report = folder.report("check", ".")
    assert (calls, ["via" in finding for finding in report["findings"]]) == ([], [True] * len(FETCHING))
    subprocess.run([tool("kustomize"), "build", "6"], capture_output=True)
    assert calls, "kustomize on its own does fetch"


@pytest.mark.slow
def test_helm_fetches_nothing_and_the_repository_stays_as_it_was(folder, listener):
    address, calls = listener
    schema = json.dumps({"$ref": f"{address}/schema.json"})
    dependency = f"dependencies: [{{name: db, version: 1.0.0, repository: '{address}'}}]"
    folder.write_all({**chart("a", BAD_TOLERATION), **chart("b", BAD_TOLERATION, more=dependency)})
    folder.write("a/values.schema.json", schema)
    folder.write("app.yaml", application(f"source: {{path: a, helm: {{valueFiles: ['{address}/values.yaml']}}}}"))
    before = tree(folder)
    _, report = folder.report("check", ".")
    assert (calls, len(report["findings"]), len(report["unchecked"]), tree(folder)) == ([], 2, 2, before)
    subprocess.run([tool("helm"), "template", "a"], capture_output=True, env={"HOME": str(folder.path)})
    assert calls, "helm on its own does fetch"


def test_no_plugin_is_run(folder):
    function = {"config.kubernetes.io/function": "exec: {path: ./plugin}"}
    folder.write(
        "t.yaml", {"apiVersion": "a.example/v1", "kind": "Mine", "metadata": {"name": "a", "annotations": function}}
    )
    folder.write("kustomization.yaml", "resources: [web.yaml]\ntransformers: [t.yaml]\n")
    folder.write("web.yaml", workload())
    folder.write("plugin", f"#!/bin/sh\ntouch {folder.path}/ran\ncat\n")
    os.chmod("plugin", 0o700)
    _, report = folder.report("check", ".")
    assert [entry["reason"] for entry in report["unchecked"]] == ["berth runs no plugin, and so not Mine"]
    assert (report["objects"], os.path.exists("ran")) == (1, False)


SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {password: hunter2}\n"
INTO_SELECTOR = """
replacements:
  - source: {kind: Secret, fieldPath: data.password}
    targets: [{select: {kind: Deployment}, fieldPaths: [spec.template.spec.nodeSelector.a]}]
"""
LEAKS = {
    "a Secret with no name": {"kustomization.yaml": "resources: [s.yaml]", "s.yaml": SECRET.replace("name: a", "")},
    "a patch that is none": {"kustomization.yaml": "patches: [{patch: 'password: hunter2'}]"},
    "a patch with no target": {"kustomization.yaml": "patches: [{path: s.yaml}]", "s.yaml": SECRET},
    "a literal with no key": {"kustomization.yaml": "secretGenerator: [{name: a, literals: [hunter2]}]"},
    "a replacement": {
        "kustomization.yaml": "resources: [w.yaml]\nsecretGenerator: [{name: a, literals: [password=hunter2]}]"
        + INTO_SELECTOR,
        "w.yaml": workload(pod="nodeSelector: {a: b}"),
    },
    "a password that YAML takes for an alias": {"s.yaml": SECRET.replace("hunter2", "*hunter2")},
    "text that tpl cannot read": chart(
        "a", "{{ tpl .Values.config . }}", values='config: "user: a\\npass: hunter2 {{"'
    ),
    "a value of the wrong type": chart("a", "{{ range .Values.password }}{{ end }}", values="password: hunter2"),
    "a value that comes out as an alias": chart("a", "a: {{ .Values.password }}", values='password: "*hunter2"'),
    "a value that comes out as a key": chart("a", "{{ .Values.password }}: a", values='password: "[hunter2]"'),
    "a value that is encoded first": chart("a", "{{ b64enc .Values.password | fail }}", values="password: hunter2"),
    "a part of a value": chart("a", "{{ trunc 7 .Values.password | fail }}", values="password: hunter2345"),
    "a value that tpl takes for a function": chart("a", "{{ tpl .Values.a . }}", values='a: "{{ hunter2 }}"'),
    "a chart's own file": {**chart("a", '{{ .Files.Get "token" | fail }}'), "a/token": "hunter2"},
    "an alias in a resource": {
        "kustomization.yaml": "resources: [s.yaml]",
        "s.yaml": SECRET.replace("hunter2", "*hunter2"),
    },
    "a ConfigMap's literal with no key": {"kustomization.yaml": "configMapGenerator: [{name: a, literals: [hunter2]}]"},
    "a patch where a file's name belongs": {"kustomization.yaml": "patchesStrategicMerge: ['password: hunter2']"},
}


@pytest.mark.parametrize("files", LEAKS.values(), ids=LEAKS)
def test_no_secret_is_shown(folder, files):
    folder.write_all(files)
    _, out, err = folder.run("check", ".", "--format", "json")
    assert json.loads(out)["files"]
    assert "hunter2" not in out + err
    assert "aHVudGVyMg" not in out + err


BESIDE = "containers: [{name: a, image: a, env: [{name: A, value: hunter2}]}]"
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"
EXCERPTS = {
    "flow style": (POD + f"spec: {{nodeSelector: {{a: b c}}, {BESIDE}}}", ""),
    "the field first": (POD + f"spec: {{\n  nodeSelector: {{a: b c}}, {BESIDE}\n  }}", ""),
    "JSON": ('{"apiVersion": "v1", "kind": "Pod", "a": "hunter2", "spec": {"nodeSelector": {"a": "b c"}}}', ""),
    "a string of values": (
        application('source: {chart: a, helm: {values: "a: hunter2\\nnodeSelector: {a: b c}"}}'),
        "",
    ),
    "a comment": (workload(pod="nodeSelector:\n  a: b c # hunter2"), "a: b c"),
    "placement alone": (workload(pod=BAD_TOLERATION), BAD_TOLERATION),
}


@pytest.mark.parametrize(("text", "excerpt"), EXCERPTS.values(), ids=EXCERPTS)
def test_an_excerpt_shows_only_placement(folder, text, excerpt):
    folder.write("a.yaml", text)
    out = folder.run("check", ".")[1]
    assert (out.startswith("a.yaml:"), "hunter2" in out) == (True, False)
    assert "".join(row.partition(" | ")[2] for row in out.splitlines()) == excerpt


@pytest.mark.parametrize("kind", ["Secret", "CustomResourceDefinition"])
def test_a_line_inside_a_string_hides_no_object(folder, kind):
    folder.write_all(chart("a", f'{BAD_TOLERATION}\nhostname: "a\nKIND\nb"'))
    template = folder.path / "a/templates/deployment.yaml"
    template.write_text(template.read_text().replace("      KIND", f"kind: {kind}"))
    assert [finding["rule"] for finding in folder.report("check", ".")[1]["findings"]] == ["toleration-invalid"]


def test_an_escape_in_its_type_hides_no_release(folder):
    release = application(f"source: {{repoURL: a, path: a, helm: {{valuesObject: {{{BAD_TOLERATION}}}}}}}")
    folder.write_all(chart("a", "tolerations: {{ toJson .Values.tolerations }}"))
    folder.write("app.yaml", release.replace("argoproj.io/v1alpha1", r'"argoproj\x2eio/v1alpha1"'))
    assert [finding["file"] for finding in folder.report("check", ".")[1]["findings"]] == ["app.yaml"]
