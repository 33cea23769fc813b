import codecs
import io
import json
import random
import subprocess
import tracemalloc

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.checking import BAD_POD, GOOD_POD, entries, findings
from tests.support.objects import deployment, pod, repels
from tests.support.process import tool
from webhook.manifests import buffer, yaml_stream
from webhook.manifests.reader import Document, Skipped, Unreadable, read_stream
from webhook.manifests.writer import to_yaml

HEAD = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"
PODS = [pod("a"), pod("b", nodeSelector={"n": "1e3"})]
BARE = [{key: pod[key] for key in ("metadata", "spec")} for pod in PODS]


@pytest.fixture(params=["whole", "in pieces"])
def any_size(request, monkeypatch):
    """Small files take the paths that large ones do."""
    if request.param == "in pieces":
        monkeypatch.setattr(buffer, "BLOCK", 7)
        monkeypatch.setattr(yaml_stream, "LONG_LIST", 60)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        pytest.param(BAD_POD, 9, id="clean"),
        pytest.param(BAD_POD.rstrip(), 9, id="no final newline"),
        pytest.param(BAD_POD.replace("\n", "\r\n"), 9, id="CRLF"),
        pytest.param(BAD_POD.replace("\n", "\r"), 9, id="CR"),
        pytest.param(BAD_POD.encode("utf-8-sig"), 9, id="BOM"),
        pytest.param(BAD_POD.replace("\n", "\r\n").encode("utf-16"), 9, id="PowerShell"),
        pytest.param(codecs.BOM_UTF16_BE + BAD_POD.encode("utf-16-be"), 9, id="UTF-16 BE"),
        pytest.param(BAD_POD.encode("utf-16-le"), 9, id="UTF-16 with no mark"),
        pytest.param(BAD_POD.encode("utf-32"), 9, id="UTF-32"),
        pytest.param("---\n\ufeff" + BAD_POD, 10, id="BOM left by cat"),
        pytest.param("---\n---\n# only this\n--- # a\n" + BAD_POD + "---\n# end\n", 13, id="empty documents"),
        pytest.param(f"---# a\n{GOOD_POD}---# b\n{BAD_POD}", 20, id="a comment against the separator"),
        pytest.param(f"%YAML 1.1\n---\n{GOOD_POD}...\n%YAML 1.1\n---\n{BAD_POD}...\n", 23, id="directives"),
        pytest.param(HEAD + "x: 'a\u2028b\x85c'\nspec:\n  nodeSelector:\n    gpu: true\n", 7, id="Unicode breaks"),
        pytest.param(HEAD + "x: &s\n  gpu: true\nspec:\n  nodeSelector: *s\n", 5, id="alias"),
        pytest.param(HEAD + "x: &s\n  nodeSelector:\n    gpu: true\nspec:\n  <<: *s\n", 6, id="merge"),
        pytest.param(HEAD + "x: &s {gpu: a}\nspec:\n  nodeSelector:\n    <<: *s\n    gpu: on\n", 8, id="override"),
        pytest.param(json.dumps(yaml.safe_load(BAD_POD), indent="\t"), 15, id="JSON"),
        pytest.param("\n" + json.dumps(pod()) + "\n" + json.dumps(yaml.safe_load(BAD_POD)), 3, id="JSON stream"),
        pytest.param("{apiVersion: v1, kind: Pod,\n spec: {nodeSelector:\n {gpu: y}}}", 3, id="flow"),
    ],
)
def test_every_spelling_gives_the_same_finding_on_its_line(content, line, any_size):
    assert [(f.rule, f.field, f.line) for f in findings(content)] == [
        ("node-selector-invalid", "spec.nodeSelector.gpu", line)
    ]


@pytest.mark.parametrize("write", [to_yaml, json.dumps, lambda value: json.dumps(value, indent=2)])
@pytest.mark.parametrize(
    "container",
    [
        PODS,
        {"apiVersion": "v1", "kind": "List", "items": PODS},
        {"apiVersion": "v1", "items": PODS, "kind": "List", "metadata": {}},
        {"apiVersion": "v1", "kind": "PodList", "items": BARE},
        {"items": [BARE[0], PODS[1]], "kind": "PodList", "apiVersion": "v1"},
        {"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "PodList", "items": BARE}, None]},
    ],
)
def test_lists_are_unwrapped(container, write, any_size):
    content = write(container)
    read = entries(content)
    assert [document.obj for document in read] == PODS
    assert "1e3" in content.split("\n")[read[1].line(("spec", "nodeSelector", "n")) - 1]


def test_items_of_a_list_share_anchors_and_the_next_document_is_read(any_size):
    item = "  - apiVersion: v1\n    kind: Pod\n    spec: {}\n"
    content = f"kind: List\nitems:\n{item.format('&s {a: 1}')}# between\n{item.format('*s')}---\n{HEAD}"
    first, second, third = entries(content)
    assert first.obj == second.obj
    assert first.obj["spec"] is not second.obj["spec"]
    assert (second.line(), third.line()) == (7, 11)


@pytest.mark.parametrize("write", [to_yaml, json.dumps])
def test_an_object_with_items_of_its_own_is_kept_whole(write, any_size):
    menu = {"apiVersion": "example.com/v1", "items": [{"soup": 1}, "bread" * 20], "kind": "Menu"}
    assert [document.obj for document in entries(write(menu))] == [menu]


def plain(value):
    return to_yaml(value).removeprefix("---\n")


def dump(*items):
    """As `kubectl get -o yaml` prints it."""
    return plain({"apiVersion": "v1", "items": list(items), "kind": "List", "metadata": {}})


def objects_in(content):
    read = entries(content)
    assert not [entry for entry in read if isinstance(entry, Unreadable)], content
    return [entry.obj for entry in read if isinstance(entry, Document)]


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([dump(PODS[0]), dump(PODS[1])], id="two dumps"),
        pytest.param([dump(), dump(*PODS), dump()], id="empty dumps"),
        pytest.param([dump(PODS[0]), plain(PODS[1])], id="a dump and an object"),
        pytest.param([plain(PODS[0]), dump(PODS[1])], id="an object and a dump"),
        pytest.param([json.dumps({"kind": "List", "items": [pod]}) for pod in PODS], id="JSON"),
    ],
)
def test_dumps_that_cat_has_joined_are_all_read(parts, any_size):
    assert objects_in("".join(parts)) == PODS


def test_items_that_a_second_list_would_discard_are_an_error():
    first, *_ = entries(f"kind: List\nitems: [{json.dumps(PODS[0])}]\nkind: List\nitems: []\n")
    assert (first.line, "discards the first" in first.message) == (4, True)


def test_json_is_read_whatever_its_strings_hold():
    obj = {"metadata": {"annotations": {"code": "a // b /* c " * 8000}}, "apiVersion": "v1", "kind": "Pod"}
    assert [document.obj for document in entries(json.dumps(obj), "pod.json")] == [obj]


def test_reading_in_pieces_and_reading_whole_agree(monkeypatch):
    draw = random.Random(11)
    odd = ["a\n---\nitems:\n- b\n", "\ufeffx", "é \U0001f600", "a: b", "kind: List", 1.5e10, None, True, []]

    def item():
        return {**pod(f"p{draw.randrange(100)}"), "data": draw.sample(odd, 2)}

    def holder(items):
        keys = [("apiVersion", "v1"), ("kind", draw.choice(["List", "PodList"])), ("items", items)]
        return dict(draw.sample(keys, 3))

    def written(value):
        styles = [{}, {"default_flow_style": None}, {"width": 20}, {"allow_unicode": True}]
        if draw.random() < 0.3:
            return json.dumps(value, indent=draw.choice([None, 1]), ensure_ascii=False) + "\n"
        return yaml.safe_dump(value, sort_keys=False, **draw.choice(styles))

    def summary(content):
        read = entries(content)
        if any(isinstance(entry, Unreadable) for entry in read):
            return "unreadable"
        return [(d.obj, d.line(), d.line(("spec", "containers"))) for d in read if isinstance(d, Document)]

    for _ in range(150):
        groups = [[item() for _ in range(draw.randint(1, 3))] for _ in range(draw.randint(1, 3))]
        separator = draw.choice(["---\n", "--- # a\n", "---# a\n", "\n---\n\ufeff"])
        text = separator.join(written(draw.choice([holder(group), group])) for group in groups)
        rows = text.split("\n")
        del rows[draw.randrange(len(rows))]
        encoding = draw.choice(["utf-8", "utf-16"])
        for content in (text, "\n".join(rows)):
            whole = summary(content.encode(encoding))
            with monkeypatch.context() as small:
                small.setattr(buffer, "BLOCK", draw.randint(4, 40))
                small.setattr(yaml_stream, "LONG_LIST", draw.randint(50, 200))
                assert summary(content.encode(encoding)) == whole, content
        assert objects_in(text) == [pod for group in groups for pod in group]


def test_a_missing_field_has_its_nearest_ancestors_line():
    (document,) = entries(BAD_POD)
    assert document.line(("spec", "containers", 0, "ports", 3)) == 7
    assert document.line(("spec", "affinity", "nodeAffinity")) == 5
    assert document.line(("status",)) == 1


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("replicaCount: 1\nnodeSelector: {a: true}\n", "values.yaml"),
        ("on: push\nenv:\n  A: ${{ secrets.A }}\n", "ci.yml"),
        ("apiVersion: v2\nname: chart\n", "Chart.yaml"),
        ("- op: add\n  path: /spec/nodeSelector\n", "patch.yaml"),
        ('[{"op": "add"}, {"op": "remove"}]', "patch.json"),
        ('{"type": "array", "items": [1, 2]}', "schema.json"),
        ("just words", "notes.yaml"),
    ],
)
def test_other_documents_are_skipped(content, name):
    assert entries(content, name) == [Skipped(name)]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 40))


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (HEAD + "spec:\n  a: 1\n b: 2\n", 6, "not valid YAML"),
        (HEAD + "spec:\n\ta: 1\n", 5, "not valid YAML"),
        (HEAD + "spec: [a\n", 4, "not valid YAML"),
        (HEAD + "a: \0\n", 4, "U+0000"),
        (HEAD + "spec: &a {affinity: *a}\n", 4, "anchor"),
        (HEAD + "spec:\n  <<: 1\n", 5, "<< needs a mapping"),
        (HEAD.encode() + b"# caf\xe9\n", 4, "UTF-8"),
        ("- name: chat\n   title: '{{ .Title }}'\n", 2, "not valid YAML"),
        ("kind: List\nitems: {a: b}\n", 2, "must be a list"),
        ('{"apiVersion": "v1",\n "kind": "Pod"\n "spec": {}}', 3, "not valid JSON"),
        ('{"apiVersion": "v1",\n "spec": {', 2, "not valid JSON"),
        (HEAD + "spec:\n  nodeName: {{ .Values.node }}\n", 5, "render it first"),
        ("{{- if .Values.on }}\n" + HEAD + "---\n" + HEAD + "{{- end }}\n", 1, "render it first"),
        (HEAD + "spec:\n  nodeSelector:\n    {{- toYaml .x | nindent 4 }}\n", 6, "render it first"),
        ('{{ include "common.deployment" . }}\n', 1, "render it first"),
        pytest.param(BOMB, 17, "aliases expand", id="alias bomb"),
        pytest.param("- " * 5000 + "a", 1, "200 levels", id="deep items"),
        pytest.param("".join(" " * i + "a:\n" for i in range(300)), 201, "200 levels", id="deep keys"),
        pytest.param('{"a":' * 100_000, 1, "200 levels", id="very deep JSON"),
        pytest.param('{"a":' * 300 + "1" + "}" * 300, 1, "200 levels", id="deep JSON"),
    ],
)
def test_bad_input_is_named_with_its_line(content, line, words):
    (entry,) = entries(content)
    assert (entry.line, words in entry.message) == (line, True), entry
    assert str(entry).startswith(f"f.yaml:{line}: ")


def test_many_small_alias_bombs_are_one_large_one():
    small = "".join(BOMB.splitlines(keepends=True)[:15])
    read = entries("---\n".join([small] * 1000))
    assert len(read) < 10
    assert "aliases expand" in read[-1].message


@pytest.mark.parametrize("content", ["a: " + "b" * 300_000, json.dumps({"a": "b" * 300_000})], ids=["YAML", "JSON"])
def test_a_document_past_the_limit_is_refused(content, monkeypatch):
    monkeypatch.setattr(buffer, "MAX_CHARACTERS", 100_000)
    assert ["larger than" in entry.message for entry in entries(content)] == [True]


@pytest.mark.parametrize(
    ("write", "sound", "typo", "line"),
    [
        pytest.param(lambda items: dump(*items), "  kind: Pod", "kind Pod", 4, id="YAML"),
        pytest.param(lambda items: dump(*items), "items:", "items: a: b", 2, id="YAML, before the items"),
        pytest.param(lambda items: json.dumps({"items": items}, indent=1), '"Pod",', '"Pod"', 6, id="first item"),
        pytest.param(lambda items: json.dumps({"items": items}), '"1e3"', "1e", 1, id="JSON on one line"),
    ],
)
def test_a_typo_early_in_a_long_list_is_not_taken_for_its_size(write, sound, typo, line, monkeypatch):
    monkeypatch.setattr(buffer, "BLOCK", 1000)
    monkeypatch.setattr(buffer, "MAX_CHARACTERS", 5000)
    monkeypatch.setattr(yaml_stream, "LONG_LIST", 1000)
    error = entries(write(PODS * 50).replace(sound, typo, 1))[-1]
    assert (error.message.startswith("not valid"), error.line - line in (0, 1)) == (True, True), error


def test_a_broken_document_does_not_hide_the_next():
    assert list(map(type, entries(f"{HEAD}---\na: [\n---\n{HEAD}"))) == [Document, Unreadable, Document]


def test_a_list_that_is_cut_short_is_an_error():
    content = json.dumps({"kind": "List", "items": PODS})
    assert list(map(type, entries(content[:-20]))) == [Document, Unreadable]


def test_braces_in_a_string_are_data():
    (document,) = entries(HEAD + "a: '{{ .Values.x }}'\nb: at {{ $labels.pod }}\nc: |\n  {{ if x }}\n")
    assert [document.obj[key] for key in "abc"] == ["{{ .Values.x }}", "at {{ $labels.pod }}", "{{ if x }}\n"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["documents", "YAML list", "JSON list", "JSON stream"])
def test_memory_does_not_follow_the_stream(form):
    big = pod(nodeName="n" * 5000)
    start, each, end = {
        "documents": ("", to_yaml(big), ""),
        "YAML list": ("items:\n", to_yaml([big]).removeprefix("---\n"), "kind: List\n"),
        "JSON list": ('{"items": [', json.dumps(big) + ",", 'null], "kind": "List"}'),
        "JSON stream": ("", json.dumps(big), ""),
    }[form]
    stream = io.BytesIO((start + each * 2000 + end).encode())
    tracemalloc.start()
    try:
        count = sum(entry.obj == big for entry in read_stream(stream, "f"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 2000
    assert peak < len(stream.getvalue()) / 4


SCALARS = """\
yes Yes YES yEs y Y n N no on On off OFF true True tRue false null Null ~ nil = == 0 -0 +1 007 0777 089 0o17 0O17 0x1F
-0x1f 0xZ 0b101 -0b11 0b2 1_000 _1 1_ 0_7 1e3 1E+3 1e 1.0 1.10 .5 -.5 +.5 5. . .. ._5 .5_0 1.5e-3 1e21 1e999 1:30 1,000
190:20:30 2026-01-02 2026-13-45 2026-01-02T03:04:05Z 1.2.3 9223372036854775807 -9223372036854775808
99999999999999999999999 0xFFFFFFFFFFFFFFFFF -a +a a:b a#b "yes" '1' inf NaN <<a 1e3x 0x 0. -.e1 ٣
""".split()  # noqa: SIM905
STRUCTURES = [
    "!Ref foo",
    "!!str 1",
    "!!int '3'",
    "!!float 1",
    "! 12",
    "!!binary aGk=",
    "{1: a, true: b, y2: c, 1.5: d, 0x10: e, no: f}",
    "{k: 1, k: 2}",
    "[&a {k: 1}, {k: 2, <<: *a}, {<<: *a, k: 2}]",
    "[&b {k: 1}, &c {k: 2, j: 3}, {<<: [*b, *c]}, {'<<': *b}]",
    "[&d 1, &d 2, *d]",
    "|\n    a\n\n     b\n",
    ">-\n    a\n    b\n",
    "a\n    b",
    '"a\\u00e9\\n"',
]


@pytest.mark.parametrize("values", [SCALARS, STRUCTURES, SCALARS + STRUCTURES], ids=["rows", "events", "both"])
def test_values_are_what_kubectl_sends(values):
    content = HEAD + "spec:\n" + "".join(f"  v{i}: {value}\n" for i, value in enumerate(values))
    command = [tool("kubectl"), "label", "--local", "-f", "-", "-o", "json", "a=b"]
    sent = json.loads(subprocess.run(command, input=content.encode(), capture_output=True, check=True).stdout)["spec"]
    ours = entries(content)[0].obj["spec"]

    def spelt(spec):
        return {value: json.dumps(spec[f"v{i}"], sort_keys=True) for i, value in enumerate(values)}

    assert spelt(ours) == spelt(sent)


SAMPLES = [
    text.encode()
    for obj in [deployment(affinity=repels("web", "zone"), tolerations=[{"operator": "Exists"}])]
    for text in (to_yaml(obj), json.dumps(obj, indent=1), to_yaml({"items": [obj, obj], "kind": "List"}))
]
PIECES = [
    b"",
    b"\n",
    b"  ",
    b"- ",
    b": ",
    b"---\n",
    b"...\n",
    b"&a ",
    b"*a",
    b"<<: ",
    b"{{",
    b"[",
    b"]",
    b"}",
    b'"',
    b"|",
]
PIECES += [b"? ", b"!!binary ", b"%", b"\xff", b"\0", b"\r", b"\t", b"\xe2\x80\xa8", b"null", b"items:\n", b"\\ud800"]
DAMAGE = st.sampled_from(PIECES)


@pytest.mark.slow
@settings(max_examples=1500)
@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 1200), st.integers(0, 30), DAMAGE), max_size=4))
def test_damaged_files_never_crash(sample, edits):
    for at, length, insert in edits:
        at %= len(sample) + 1
        sample = sample[:at] + insert + sample[at + length :]
    read = entries(sample)
    lines = sample.count(b"\n") + sample.count(b"\r") + 1
    assert all(1 <= entry.line <= lines for entry in read if isinstance(entry, Unreadable))
    assert all(1 <= entry.line(("spec", "template")) <= lines for entry in read if isinstance(entry, Document))
    if not any(isinstance(entry, Unreadable) for entry in read):
        assert all(1 <= finding.line <= lines for finding in findings(sample))


@settings(max_examples=300)
@given(st.binary(max_size=60))
def test_any_bytes_are_read_or_refused(data):
    assert all(isinstance(entry, Skipped | Unreadable) for entry in entries(data))
