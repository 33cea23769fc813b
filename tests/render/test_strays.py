"""Placement that nothing renders is never passed in silence, and what only looks like it makes no noise."""

import json
import subprocess

import pytest

from tests.support.checking import BAD_POD, places
from tests.support.objects import node
from tests.support.rendering import BAD_TOLERATION, application, chart, helm_release, passing_on, resource, workload

BAD = f"{BAD_TOLERATION} # <-"
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  config: |\n    %s\n"
RELEASE = "releases:\n- name: a\n  chart: ./api\n  "
API = chart("api", passing_on("tolerations"))

UNRENDERED = {
    "values of any name": {"env/prod.yaml": f"db:\n  {BAD}"},
    "sound values in JSON": {"env/prod.json": '{"nodeSelector": {"a": "b"}}'},
    "values beside a manifest": {"a.yaml": f"{workload('a')}---\n{BAD}"},
    "YAML in a ConfigMap": {"a.yaml": CONFIG_MAP % f"prometheus:\n      {BAD}"},
    "a template in a ConfigMap": {"a.yaml": CONFIG_MAP % "nodeSelector: {% zone %}"},
    "a generated ConfigMap": {"kustomization.yaml": "configMapGenerator: [{name: a, files: [c.yaml]}]", "c.yaml": BAD},
    "Jsonnet": {"main.jsonnet": "{spec+: {nodeSelector+: {a: 'b'}}}"},
    "a Jsonnet library": {"lib/a.libsonnet": "deployment.spec.template.spec.withTolerations([a])"},
    "CUE": {"a.cue": 'spec: tolerations: [{key: "a"}]'},
    "Terraform": {"a.tf": 'spec {\n  node_selector = {a = "b"}\n}'},
    "Jinja": {"a.yaml.j2": "affinity: {{ affinity }}"},
    "a templated helmfile": {"helmfile.yaml.gotmpl": "releases:\n{{ range .Values.a }}\n- name: a\n{{ end }}"},
    "a helmfile's templated values": {
        **API,
        "helmfile.yaml": RELEASE + "values: [a.gotmpl]",
        "a.gotmpl": "a: {{ .A }}",
    },
    "a helmfile's patches": {**API, "helmfile.d/a.yaml": RELEASE.replace("./", "../") + "jsonPatches: [{patch: []}]"},
    "a helmfile's unknown chart": {"helmfile.yaml": RELEASE + f"values:\n  - {BAD}"},
    "a helmfile from elsewhere": {"helmfile.yaml": "helmfiles: ['git::https://git.invalid/a.git@helmfile.yaml']"},
}


@pytest.mark.parametrize("files", UNRENDERED.values(), ids=UNRENDERED)
def test_what_nothing_renders_fails_a_strict_check(folder, files):
    folder.write_all({**files, "web.yaml": workload()})
    status, report = folder.report("check", ".", "--strict")
    assert (status, len(report["unchecked"]), places(report["findings"])) == (2, 1, folder.marked()), report[
        "unchecked"
    ]


SCHEMA = "type: object\nproperties:\n  nodeSelector: {type: object, additionalProperties: true}\n"
OWN_LABEL = workload(pod="nodeSelector: {node.kubernetes.io/arch: arm64}")
NAMES_VALUES = "source: {repoURL: a, path: %s, helm: {valueFiles: [values-%s.yaml], parameters: [{name: a, value: b}]}}"
DEMANDS = '{{ required "set it" .Values.a }}'


def pool(template):
    return resource("karpenter.sh/v1", "NodePool", "a", f"template: {template}", "")


QUIET = {
    "a schema beside a chart": {**API, "api/values.schema.yaml": SCHEMA, "api/values-schema.yaml": SCHEMA},
    "a schema elsewhere": {"schemas/a.json": '{"$schema": "a", "definitions": {"nodeSelector": {"a": true}}}'},
    "helm-unittest": {**API, "api/tests/a_test.yaml": f"tests: [{{set: {{{BAD_TOLERATION}}}, asserts: [a]}}]"},
    "the word alone": {"a.yaml": CONFIG_MAP % "set nodeSelector in the values", "a.tf": "session_affinity = true"},
    "a ConfigMap that a release takes its values from": {
        **API,
        "r.yaml": helm_release("valuesFrom: [{kind: ConfigMap, name: a, valuesKey: config}]"),
        "a.yaml": CONFIG_MAP % "tolerations: [{operator: Exists, key: a}]",
    },
    "a label that a NodePool sets": {
        "a.yaml": OWN_LABEL,
        "p.yaml": pool("{metadata: {labels: {node.kubernetes.io/arch: a}}}"),
    },
    "a label that a Node has": {
        "a.yaml": OWN_LABEL,
        "n.json": json.dumps(node("a") | {"metadata": {"labels": {"node.kubernetes.io/arch": "a"}}}),
    },
    "a values file that a rendered Application names": {
        **chart("web", f"hostname: {DEMANDS}"),
        "web/values-prod.yaml": "b: 1",
        **chart("envs"),
        "envs/values-prod.yaml": "env: prod",
        "envs/templates/a.yaml": "{{ with .Values.env }}\n"
        + application(NAMES_VALUES % ("web", "{{ . }}"))
        + "{{ end }}",
    },
    "a values file that the chart's own Application names": {
        **chart("envs", f"{{{{ if .Values.inner }}}}\nhostname: {DEMANDS}\n{{{{ end }}}}"),
        "envs/values-inner.yaml": "inner: true",
        "envs/values-top.yaml": "top: true",
        "envs/templates/a.yaml": "{{ if .Values.top }}\n" + application(NAMES_VALUES % ("envs", "inner")) + "{{ end }}",
    },
    "a chart that only a kustomization gives its values": {
        **chart("charts/api", f"hostname: {DEMANDS}"),
        "kustomization.yaml": "helmCharts: [{name: api, valuesInline: {a: b}}]",
    },
}


@pytest.mark.parametrize("files", QUIET.values(), ids=QUIET)
def test_what_is_sound_makes_no_noise(folder, files):
    folder.check_marks({**files, "web.yaml": workload("other")})


def test_a_manifest_is_checked_whatever_it_is_called_or_put_into(folder):
    generator = "configMapGenerator: [{name: a, files: [a.yaml]}]"
    folder.write_all({"helmfile-job.yaml": BAD_POD, "a.yaml": BAD_POD, "kustomization.yaml": generator})
    assert {f["file"] for f in folder.report("check", ".")[1]["findings"] if f["kind"] == "Pod"} == {
        "a.yaml",
        "helmfile-job.yaml",
    }


def test_a_typo_that_a_pool_requires_is_reported_once_on_the_pool(folder):
    requirement = "{spec: {requirements: [{key: node.kubernetes.io/arch, operator: In, values: [arm64]}]}} # <-"
    folder.check_marks({"a.yaml": OWN_LABEL, "p.yaml": pool(requirement)})


TEMPLATE_BUGS = {
    "the root in place of the block": "affinity:\n  {{- toYaml $ | nindent 8 }} # <-",
    "all values in place of the block": "affinity:\n  {{- toYaml .Values | nindent 8 }} # <-",
    "the block's parent": "nodeSelector: {{ toJson .Values.server }} # <-",
    "too little indentation": "nodeSelector:\n  {{- toYaml .Values.server.nodeSelector | nindent 6 }} # <-",
}


@pytest.mark.parametrize("pod", TEMPLATE_BUGS.values(), ids=TEMPLATE_BUGS)
def test_one_bug_in_a_template_is_one_finding_at_its_line(folder, pod):
    server = "{nodeSelector: {example.com/a: a, example.com/b: b}, replicas: 1, ports: [1]}"
    files = chart("api", pod, values=f"affinity: {{}}\nimage: a\nserver: {server}")
    template = files["api/templates/deployment.yaml"]
    folder.check_marks(
        {
            **files,
            "api/templates/deployment.yaml": "{{ range until 3 }}{{ with $ }}\n---\n" + template + "{{ end }}{{ end }}",
        }
    )


def checked_files(folder, *paths):
    return [finding["file"] for finding in folder.report("check", *paths)[1]["findings"]]


def test_what_git_ignores_is_passed_over_unless_it_is_named_or_tracked(folder):
    names = ["a/kept.out.yaml", "a/old.yaml", "a/x.out.yaml", "build/a.yaml", "build/tracked.yaml", "old.yaml"]
    folder.write_all(dict.fromkeys(names, BAD_POD))
    folder.write_all({".gitignore": "\ufeffbuild/\r\n*.out.yaml\r\n/old.yaml\r\n[\r\n", "a/.gitignore": "!kept.*"})
    assert checked_files(folder, ".") == checked_files(folder, "a") == names[:2]
    assert checked_files(folder, "build", "old.yaml") == names[3:]
    subprocess.run("git init -q && git add -f build/tracked.yaml", shell=True, check=True)
    assert checked_files(folder, ".") == [*names[:2], "build/tracked.yaml"]
