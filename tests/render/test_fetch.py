"""`berth fetch`, with the real helm and git against servers on loopback, and checking from its cache."""

import json
import os
import shutil
import subprocess
from datetime import UTC, datetime

import pytest

from tests.support import repository
from tests.support.checking import places
from tests.support.objects import node
from tests.support.process import tool
from tests.support.remotes import Remote, archive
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
from webhook.render.remote.addresses import kustomize_addresses
from webhook.tls.folder import renew

pytestmark = pytest.mark.slow

BAD = f"{BAD_TOLERATION} # <-"
SOURCES = "source.toolkit.fluxcd.io/v1"
BASE = {"base/kustomization.yaml": "resources: [web.yaml]", "base/web.yaml": workload()}
PATCH = """
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/nodeSelector, value: {a: b c}} # <-
"""


def packaged(version="1.2.0", pod=None, name="service", **more):
    files = chart(name, pod or passing_on("tolerations"), **more)
    return {path: text.replace("version: 1.0.0\n", f"version: {version}\n", 1) for path, text in files.items()}


def from_repository(spec, version="1.2.0", values=BAD, name="service"):
    release = helm_release(
        f"values:\n  {values}", path=name, source="{kind: HelmRepository, name: a}", chart_spec=f"version: '{version}'"
    )
    return {"source.yaml": resource(SOURCES, "HelmRepository", "a", spec), f"{name}.yaml": release}


def from_oci(ref):
    source = resource(SOURCES, "OCIRepository", "a", f"{{url: 'oci://HOST/charts/service', ref: {ref}}}")
    spec = f"chartRef: {{kind: OCIRepository, name: a}}\nvalues:\n  {BAD}"
    return {"source.yaml": source, "r.yaml": resource("helm.toolkit.fluxcd.io/v2", "HelmRelease", "api", spec)}


def from_git(ref):
    source = resource(SOURCES, "GitRepository", "a", f"{{url: 'URL/org/a.git', ref: {ref}}}", "flux-system")
    return {"source.yaml": source, "f.yaml": flux_kustomization("base", PATCH, source="a")}


def argo(source):
    return {"app.yaml": application(f"source:\n  {source}\n  helm:\n    valuesObject:\n      {BAD}")}


NAMED_BY = {
    "Flux, from a Helm repository": from_repository("url: URL"),
    "Flux, by a range": from_repository("url: URL/", "1.x"),
    "Flux, from an OCI repository": from_repository("{type: oci, url: 'oci://HOST/charts'}"),
    "Flux, by an OCI range": from_oci("{semver: '>=1.0.0'}"),
    "Flux, by an OCI digest": from_oci("{digest: 'DIGEST'}"),
    "Flux, by an OCI tag": from_oci("{tag: 1.2.0}"),
    "Flux, from a Git branch": from_git("{branch: main}"),
    "Flux, from a Git commit": from_git("{commit: 'COMMIT'}"),
    "Flux, from a range of Git tags": from_git("{semver: '1.x'}"),
    "Argo CD, from a Helm repository": argo("repoURL: URL\n  chart: service\n  targetRevision: 1.2.0"),
    "Argo CD, from a registry": argo("repoURL: HOST/charts\n  chart: service\n  targetRevision: 1.2.0"),
    "Argo CD, from Git by a short commit": argo("repoURL: URL/org/a.git\n  path: service\n  targetRevision: 'SHORT'"),
    "Argo CD, with values from here": {
        "app.yaml": application(
            "sources:\n- {ref: v, repoURL: 'URL/org/ours.git'}\n"
            "- {repoURL: 'URL', chart: service, targetRevision: 1.2.0, helm: {valueFiles: [$v/env/a.yaml]}}"
        ),
        "env/a.yaml": BAD,
    },
    "Chart.yaml, as it is locked": {
        **chart(
            "api",
            values=f"db:\n  {BAD}",
            more="dependencies: [{name: service, alias: db, version: '*', repository: 'URL'}]",
        ),
        "api/Chart.lock": "dependencies: [{name: service, version: 1.2.0, repository: 'URL'}]",
    },
    "a kustomization's helmCharts": {
        "kustomization.yaml": f"helmCharts:\n- name: service\n  repo: URL\n  version: 1.2.0\n  valuesInline:\n    {BAD}"
    },
    "a kustomization's base": {"kustomization.yaml": "resources: ['URL/org/a.git//base?ref=v1.0.0']" + PATCH},
    "a kustomization's base over ssh": {"kustomization.yaml": "resources: ['git@127.0.0.1:org/a.git/base']" + PATCH},
    "a kustomization's file": {"kustomization.yaml": "resources: ['URL/web.yaml']" + PATCH},
    "a file whose URL looks like Git's": {"kustomization.yaml": "resources: ['URL/install/latest?a=b']" + PATCH},
    "a helmfile": {
        "helmfile.yaml": f"repositories: [{{name: a, url: 'URL'}}]\nreleases:\n- name: api\n  chart: a/service\n"
        f"  version: 1.2.0\n  values:\n  - {BAD}"
    },
}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    renew(path := tmp_path_factory.mktemp("certificates"), ["127.0.0.1"], datetime.now(UTC))
    return path


@pytest.fixture
def serve(folder, certificates, tmp_path_factory, monkeypatch):
    """Returns a function that starts a server. The user has an empty home, and trusts the servers' CA."""
    home, servers = tmp_path_factory.mktemp("home"), []
    settings = ("XDG_", "HELM_", "GIT_CONFIG")  # these could lead a test to write into the user's own files
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith(settings)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    for name in ("SSL_CERT_FILE", "GIT_SSL_CAINFO"):
        monkeypatch.setenv(name, str(certificates / "ca.crt"))

    def start(*, tls=True, password=None):
        servers.append(
            Remote(tmp_path_factory.mktemp("remote"), certificates=certificates if tls else None, password=password)
        )
        return servers[-1]

    yield start
    for server in servers:
        server.close()


def write(folder, files, server, **words):
    for name, text in files.items():
        for word, value in {"URL": server.url, "HOST": server.host, **words}.items():
            text = text.replace(f"repo{word}", "\0").replace(word, value).replace("\0", f"repo{word}")
        folder.write_all({name: text})


def fetched(folder, *arguments):
    status, out, err = folder.run("fetch", ".", *arguments)
    assert (status, err) == (0, ""), out
    return out


@pytest.mark.parametrize("files", NAMED_BY.values(), ids=NAMED_BY)
def test_what_is_fetched_is_checked_without_the_network(folder, serve, monkeypatch, files):
    server = serve()
    server.add_chart("service", "2.0.0-rc.1", archive(packaged("2.0.0-rc.1", "{{ fail `wrong version` }}")))
    digest = server.add_chart("service", "1.2.0", archive(packaged()))
    commit = server.commit("a", {**BASE, **packaged(), ".gitattributes": "* export-ignore"}, tag="v1.0.0")
    server.files["/web.yaml"] = server.files["/install/latest"] = workload().encode()
    monkeypatch.setenv("GIT_SSH_COMMAND", f"""sh -c 'cd {server.folder} && eval "$2"' ssh""")  # in place of a server
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    write(folder, files, server, DIGEST=digest, COMMIT=commit, SHORT=commit[:10])
    before = folder.report("check", ".")[1]["unchecked"]
    assert (["`berth fetch` downloads it" in entry["reason"] for entry in before], server.requests) == ([True], [])
    assert fetched(folder).endswith("1 fetched, 0 already in the cache, 0 failed.\n")
    server.requests.clear()
    assert {finding["severity"] for finding in folder.check_marks({})} == {"error"}
    assert server.requests == []


def test_both_sides_of_a_change_are_rendered_from_a_cache_in_the_checkout(folder, serve):
    server, cache = serve(), ("--cache-dir", ".cache")
    for version in ("1.1.0", "1.2.0"):
        server.add_chart("service", version, archive(packaged(version, BAD_TOLERATION)))
    write(folder, from_repository("url: URL", "1.1.0", "a: 1"), server)
    repository.commit(folder)
    write(folder, from_repository("url: URL", "1.2.0", "a: 1"), server)
    fetched(folder, *cache)
    _, report = folder.report("check", ".", "--base", "HEAD", *cache)
    assert (len(report["findings"]), "service.yaml could not be checked" in report["notes"][0]) == (1, True)
    assert "`berth fetch --base`" in report["notes"][0]
    assert fetched(folder, "--base", "HEAD", *cache).endswith("1 fetched, 1 already in the cache, 0 failed.\n")
    _, report = folder.report("check", ".", "--base", "HEAD", *cache)
    assert (report["findings"], report["unchecked"], report["suppressed"]["base"]) == ([], [], 1)


def test_a_dead_address_that_only_the_base_names_does_not_fail_the_fetch(folder, serve):
    server = serve()
    server.files["/v2.yaml"] = workload().encode()
    policy = {"clusters": [{**repository.PROD, "paths": ["app"]}]}  # whose snapshot the job takes later
    repository.commit(folder, {"app/kustomization.yaml": f"resources: ['{server.url}/v1.yaml']", "policy.yaml": policy})
    folder.write("app/kustomization.yaml", f"resources: ['{server.url}/v2.yaml']")
    status, out, err = folder.run("fetch", ".", "--base", "HEAD", "--policy", "policy.yaml")
    assert (status, "v1.yaml" in err, "Only the base needs 1" in out) == (0, True, True)


def test_what_a_download_names_is_fetched_in_turn_and_found_at_our_own_line(folder, serve):
    server = serve()
    server.add_chart("service", "1.2.0", archive(packaged(pod=BAD_TOLERATION)))
    server.commit("inner", {"kustomization.yaml": f"helmCharts: [{{name: service, repo: '{server.url}'}}]"})
    server.commit("outer", {**BASE, "kustomization.yaml": f"resources: [base, '{server.url}/org/inner.git']"})
    write(
        folder,
        {"kustomization.yaml": "resources:\n- w.yaml\n- URL/org/outer.git # <-", "w.yaml": workload("w")},
        server,
    )
    assert "3 fetched" in fetched(folder, "--cache-dir", ".cache")
    status, report = folder.report("check", ".", "--strict", "--cache-dir", ".cache")
    assert (status, report["files"], places(report["findings"])) == (1, 2, [("kustomization.yaml", 3)])
    assert ".cache" not in json.dumps(report)
    assert folder.run("check", ".", "--cache-dir", ".cache", "--write-baseline", "known.txt")[0] == 0
    shutil.move(".cache", elsewhere := server.folder / "cache")
    assert folder.run("check", ".", "--strict", "--cache-dir", elsewhere, "--baseline", "known.txt")[0] == 0


def test_a_fetched_chart_is_held_against_the_cluster(folder, serve):
    server = serve(tls=False)
    server.add_chart("service", "1.2.0", archive(packaged(pod=passing_on("nodeSelector"))))
    source = "{type: oci, url: 'oci://HOST/charts', insecure: true}"
    write(folder, from_repository(source, values="nodeSelector: {pool: apps}"), server)
    folder.write("cluster.txt", node("n1"))
    fetched(folder)
    (finding,) = folder.report("check", ".", "--cluster", "cluster.txt")[1]["findings"]
    assert (finding["rule"], finding["file"]) == ("unschedulable", "service.yaml")
    assert finding["via"].startswith(f"chart oci://{server.host}/charts/service@1.2.0 with HelmRelease shop/api")
    assert "never" in folder.run("explain", ".", "--cluster", "cluster.txt")[1]


def test_a_pinned_version_is_fetched_once_and_a_range_follows_the_repository(folder, serve):
    server = serve()
    for name in ("service", "other"):
        server.add_chart(name, "1.2.0", archive(packaged(name=name)))
    write(
        folder,
        {**from_repository("url: URL", values="{}"), **from_repository("url: URL", "1.x", "{}", "other")},
        server,
    )
    fetched(folder)
    assert [path for path, _ in server.requests].count("/index.yaml") == 1
    server.add_chart("other", "1.3.0", archive(packaged("1.3.0", BAD_TOLERATION, "other")))
    assert "1 fetched, 1 already in the cache" in fetched(folder)
    assert folder.run("check", ".")[0] == 1
    server.files.clear()
    assert [folder.run(command, ".")[0] for command in ("fetch", "check")] == [2, 1]  # what it had stays


def test_one_failure_does_not_stop_the_rest(folder, serve):
    server = serve()
    server.add_chart("service", "1.2.0", archive(packaged()))
    server.add_chart("broken", "1.2.0", b"no archive")
    for name in ("broken", "gone", "service"):
        write(folder, from_repository("url: URL", name=name), server)
    write(folder, {"k/kustomization.yaml": f"resources: ['https://user:hunter2@{server.host}/org/no.git']"}, server)
    status, out, err = folder.run("fetch", ".")
    assert (status, out.splitlines()[-1], err.count("\n")) == (2, "1 fetched, 0 already in the cache, 3 failed.", 3)
    assert "hunter2" not in out + err


@pytest.mark.parametrize("address", ["file://FOLDER/org/a.git//base", "git://HOST/org/a.git", "ftp://HOST/a.yaml"])
def test_only_known_schemes_are_fetched(folder, serve, address):
    server = serve(tls=False)
    server.commit("a", BASE)
    write(folder, {"kustomization.yaml": f"resources: ['{address}']"}, server, FOLDER=str(server.folder))
    status, _, err = folder.run("fetch", ".")
    assert (status, "berth fetches only from" in err, server.requests) == (2, True, [])


def test_plain_http_is_used_only_where_the_manifest_says_so(folder, serve):
    server, plain = serve(), serve(tls=False)
    plain.add_chart("service", "1.2.0", archive(packaged()))
    plain.commit("a", BASE)
    server.add_chart("service", "1.2.0", b"", url=f"{plain.url}/service-1.2.0.tgz")
    server.redirects = {path: plain.url + path for path in ("/web.yaml", "/org/a.git/info/refs")}
    write(folder, from_repository("url: URL"), server)
    write(folder, {"kustomization.yaml": "resources: ['URL/web.yaml', 'URL/org/a.git//base']"}, server)
    write(folder, argo("repoURL: HOST/charts\n  chart: service\n  targetRevision: 1.2.0"), plain)
    assert ("0 fetched, 0 already in the cache, 4 failed" in folder.run("fetch", ".")[1], plain.requests) == (True, [])
    write(folder, from_repository("url: URL"), plain)
    assert "1 fetched" in folder.run("fetch", "source.yaml", "service.yaml")[1]


def test_the_users_credentials_go_to_their_own_host_alone(folder, serve):
    private, other = serve(password="hunter2"), serve()
    for server in (private, other):
        server.add_chart("service", "1.2.0", archive(packaged()))
        server.commit("a", BASE)
    private.add_chart("moved", "1.2.0", b"", url=f"{other.url}/service-1.2.0.tgz")
    login = ["--username=user", "--password=hunter2"]
    for command in (
        [tool("helm"), "repo", "add", "ours", private.url, *login, "--pass-credentials"],
        [tool("helm"), "registry", "login", private.host, *login],
        ["git", "config", "--global", f"http.{private.url}.extraHeader", f"Authorization: {private.authorization}"],
        ["git", "config", "--global", "http.extraHeader", "Authorization: for everyone"],
    ):
        subprocess.run(command, check=True, capture_output=True)
    for name, server in (("private", private), ("other", other)):
        entries = "{name: service, repo: 'URL'}, {name: service, repo: 'oci://HOST/charts'}"
        entries += ", {name: moved, repo: 'URL'}" * (server is private)
        write(
            folder,
            {f"{name}/kustomization.yaml": f"resources: ['URL/org/a.git//base']\nhelmCharts: [{entries}]"},
            server,
        )
    assert "7 fetched" in fetched(folder)
    assert {authorization for _, authorization in other.requests} == {None}


def test_nothing_is_unpacked_outside_the_cache_or_leads_out_of_it(folder, serve):
    server = serve()
    (secret := server.folder / "secret.yaml").write_text(workload(pod="nodeSelector: {a: hunter2 a}"))
    server.add_chart("up", "1.2.0", archive({**packaged(name="up"), f"up/{'../' * 20}{server.folder}/a": "a"}))
    through = archive({**packaged(name="through"), "through/out/b": "b"}, [("through/out", str(server.folder))])
    server.add_chart("through", "1.2.0", through)
    links = [("base/a.yaml", secret), ("base/b.yaml", "../" * 20 + str(secret)), ("base/c.yaml", "web.yaml")]
    server.commit("a", {"base/web.yaml": workload()}, links=links)
    for name in ("up", "through"):
        write(folder, from_repository("url: URL", name=name), server)
    write(folder, {"app.yaml": application(f"source: {{repoURL: '{server.url}/org/a.git', path: base}}")}, server)
    status, _, err = folder.run("fetch", ".", "--cache-dir", "cache")
    assert (status, err.endswith("/up@1.2.0: its archive has a path that leads out of it\n")) == (2, True)
    assert sorted(path.name for path in server.folder.iterdir()) == ["org", "secret.yaml"]
    assert [path.name for path in (folder.path / "cache").rglob("*") if path.is_symlink()] == ["c.yaml"]


def test_a_link_cannot_reach_what_another_job_has_fetched(folder, serve):
    server = serve()
    server.files["/web.yaml"] = workload(pod="nodeSelector: {a: hunter2 a}").encode()
    write(folder, {"kustomization.yaml": "resources: ['URL/web.yaml']"}, server)
    fetched(folder, "--cache-dir", server.folder / "cache")
    folder.write("kustomization.yaml", f"resources: ['{next(server.folder.glob('cache/*/*/*.yaml'))}']")
    assert "leads out" in folder.run("check", ".", "--cache-dir", server.folder / "cache")[1]


@pytest.mark.parametrize(
    ("written", "url", "ref", "path"),
    [
        ("github.com/a/b/c/d?ref=v1", "https://github.com/a/b", "v1", "c/d"),
        ("git::https://host/group/sub/b.git/c?version=v1", "https://host/group/sub/b.git", "v1", "c"),
        ("https://host/group/sub/b//c", "https://host/group/sub/b", "", "c"),
        ("https://host/org/project/_git/b/c", "https://host/org/project/_git/b", "", "c"),
        ("git@host:a/b/c?timeout=9&ref=x/y", "git@host:a/b", "x/y", "c"),
        ("ssh://git@host:22/a/b.git", "ssh://git@host:22/a/b.git", "", ""),
    ],
)
def test_a_base_is_split_as_kustomize_splits_it(written, url, ref, path):
    address, inside = kustomize_addresses(written)[0]
    assert (address.kind, address.url, address.version, inside) == ("git", url, ref, path)
