"""A render ends within its limits, and leaves nothing behind when berth is stopped."""

import gzip
import os
import signal
import subprocess
import tarfile
from functools import partial

import psutil
import pytest

from tests.support.process import BERTH, until
from tests.support.rendering import BAD_TOLERATION, application, chart, workload
from webhook.render import limits

ENDLESS = "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}"
MISSING = "dependencies: [{name: db, version: 1.0.0}]"


def reasons(folder, *arguments):
    return [entry["reason"] for entry in folder.report("check", *arguments)[1]["unchecked"]]


@pytest.mark.slow
def test_a_render_has_one_time_limit_for_all_of_its_programs(folder):
    folder.write_all({**chart("charts/a", ENDLESS), **chart("charts/quick")})
    folder.write("app/kustomization.yaml", "helmGlobals: {chartHome: ../charts}\nhelmCharts:\n- name: a\n- name: quick")
    folder.write("policy.txt", {"render": {"timeoutSeconds": 1}})
    found = reasons(folder, "app", "--policy", "policy.txt")
    assert ["helm took more than 1 s" in reason for reason in found] == [True, True]


def test_links_that_lead_back_are_left_out(folder):
    folder.write_all(chart("api", BAD_TOLERATION, more=MISSING))
    for name in "ab":
        os.symlink(".", f"api/{name}")
    _, report = folder.report("check", ".")
    assert [entry["file"] for entry in report["unchecked"] if "leads back" in entry["reason"]] == ["api/a", "api/b"]
    assert len(report["findings"]) == 1


def test_links_that_multiply_are_refused(folder, monkeypatch):
    monkeypatch.setattr(limits, "FILES", 2_000)
    folder.write_all({**chart("api"), **{f"api/{i}/a.txt": "" for i in range(31)}})
    for i in range(30):
        for name in "xy":
            os.symlink(f"../{i + 1}", f"api/{i}/{name}")
    assert reasons(folder, ".") == ["the chart will not render: the chart api is over the limit of 2,000 files"]


def test_kustomizations_that_multiply_are_refused(folder):
    folder.write_all({f"{i}/kustomization.yaml": f"resources: [../{i + 1}, ../{i + 1}]" for i in range(21)})
    folder.write("21/kustomization.yaml", "resources: []")
    found = reasons(folder, ".")
    assert (len(found), all(reason.endswith("is over the limit of 1,000") for reason in found)) == (13, True)


def test_dependencies_that_multiply_are_refused(folder):
    for i in range(21):
        entries = [
            f"{{name: c{i + 1}, alias: {key}, version: 1.0.0, repository: 'file://../c{i + 1}'}}" for key in "ab"
        ]
        folder.write_all(chart(f"c{i}", more=f"dependencies: [{', '.join(entries)}]"))
    assert reasons(folder, "c0") == [
        "the chart will not render: the number of its subcharts is over the limit of 1,000"
    ]


def test_releases_that_multiply_are_refused(folder, monkeypatch):
    monkeypatch.setattr(limits, "RELEASES", 5)
    again = application("source: {repoURL: a, path: apps}", "{{ $.Release.Name }}-{{ . }}")
    folder.write_all({**chart("apps"), "apps/templates/a.yaml": "{{ range until 2 }}\n---\n" + again + "{{ end }}"})
    assert {reason.rpartition(": ")[2] for reason in reasons(folder, ".")} == {
        "the number of releases that come of it is over the limit of 5"
    }


@pytest.mark.parametrize("files", [chart("api"), {"api/kustomization.yaml": "resources: [large]"}])
def test_a_file_that_is_too_large_is_not_read(folder, files):
    folder.write_all(files)
    with open("api/large", "wb") as file:
        file.truncate(1 << 40)
    assert [reason.endswith("is over the limit of 100 MiB") for reason in reasons(folder, ".")] == [True]


def test_a_packaged_subchart_is_not_unpacked_past_the_limit(folder):
    folder.write_all({**chart("api", values="nodeselector: {a: b}"), "api/charts/a.txt": ""})
    member = tarfile.TarInfo("db/templates/a.yaml")
    member.size = 1 << 32
    (folder.path / "api/charts/db-1.0.0.tgz").write_bytes(gzip.compress(member.tobuf() + bytes(1 << 20)))
    assert ["will not render" in reason for reason in reasons(folder, ".")] == [True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "size", "template", "words"),
    [
        ("MEMORY", 512, '{{ $a := repeat 1000000000 "ab" }}', "the memory of helm is over the limit of 512 MiB"),
        ("OUTPUT", 1, '# {{ repeat 1000000 "ab" }}', "the output of helm is over the limit of 1 MiB"),
    ],
)
def test_a_program_is_held_to_its_limits(folder, monkeypatch, limit, size, template, words):
    monkeypatch.setattr(limits, limit, size * limits.MIB)
    folder.write_all(chart("api", template))
    assert reasons(folder, ".") == [f"chart api was not rendered: {words}"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_programs_and_removes_the_values(folder, number):
    folder.write_all({**chart("a", ENDLESS), **chart("b", ENDLESS), **chart("c", ENDLESS), "w.yaml": workload()})
    (temporary := folder.path / "temporary").mkdir()
    command, environment = [*BERTH, "check", ".", "--jobs", "2"], {**os.environ, "TMPDIR": str(temporary)}
    heeding = partial(signal.signal, number, signal.SIG_DFL)  # a shell's background job inherits an ignored SIGINT
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, preexec_fn=heeding) as run:
        children = until(lambda: len(found := psutil.Process(run.pid).children()) == 2 and found, "helm to start")
        run.send_signal(number)
        assert (run.communicate(timeout=20)[1], run.returncode) == (b"", 128 + number)
    assert ([child.is_running() for child in children], list(temporary.iterdir())) == ([False, False], [])
