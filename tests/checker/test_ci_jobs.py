"""The GitHub Action and the GitLab job. Their scripts run as a runner runs them, in clones of a real repository."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from tests.support.checking import BAD_POD, GOOD_POD, WARNED_POD
from tests.support.process import ROOT, tool
from tests.support.remotes import Remote
from tests.support.rendering import BAD_TOLERATION, chart

pytestmark = pytest.mark.slow

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
JOB = yaml.safe_load((ROOT / "templates/berth.gitlab-ci.yml").read_text())["berth"]
BIN = Path(sys.executable).parent


class Run(NamedTuple):
    status: int
    log: str
    summary: str

    @property
    def files(self):
        """The files that the summary has findings in."""
        return sorted(re.findall(r"\*\* at `(.*?):\d+`", self.summary))


def environment(home, **more):
    path = os.pathsep.join([str(BIN), os.path.dirname(tool("helm")), os.environ["PATH"]])
    return {"PATH": path, "HOME": str(home), "KUBECONFIG": os.devnull, **more}


def shell(command, env):
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout


@pytest.fixture
def action(tmp_path_factory):
    """Runs the steps that follow the install. `event` has the payload's values by their dotted paths."""

    def run(event=None, env=None, **inputs):
        temp = tmp_path_factory.mktemp("runner")
        (temp / "berth/bin").mkdir(parents=True)
        (temp / "berth/bin/berth").symlink_to(BIN / "berth")
        context = {f"github.event.{path}": value for path, value in (event or {}).items()}
        for name, spec in ACTION["inputs"].items():
            context[f"inputs.{name}"] = inputs.pop(name.replace("-", "_"), spec.get("default", ""))
        assert not inputs
        runner = environment(temp, RUNNER_TEMP=str(temp), GITHUB_STEP_SUMMARY=str(temp / "summary"), **env or {})
        log = ""
        for step in ACTION["runs"]["steps"][2:]:
            own = {k: re.sub(r"\$\{\{ (\S+) }}", lambda m: context.get(m[1], ""), v) for k, v in step["env"].items()}
            status, out = shell(["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]], runner | own)
            log += out
            assert status == 0 or step["name"] == "Check", log
        return Run(status, log, (temp / "summary").read_text())

    return run


@pytest.fixture
def gitlab(tmp_path_factory):
    """Runs the job's script in sh, as a runner does in an image that starts without bash."""

    def run(env=None, **inputs):
        variables = {f"BERTH_{name.upper()}": value for name, value in inputs.items()}
        env = environment(tmp_path_factory.mktemp("runner"), CI_DEFAULT_BRANCH="main", **variables, **env or {})
        status, log = shell(["sh", "-ec", "\n".join(JOB["script"])], env)
        (summary,) = map(Path, JOB["artifacts"]["paths"])
        return Run(status, log, summary.read_text() if summary.exists() else "")

    return run


@pytest.fixture(params=["action", "gitlab"])
def job(request):
    return request.getfixturevalue(request.param)


def git(*arguments):
    identity = "-c", "user.name=a", "-c", "user.email=a@example.com"
    env = {"PATH": os.environ["PATH"], "HOME": os.getcwd()}
    return subprocess.run(["git", *identity, *arguments], env=env, check=True, capture_output=True, text=True).stdout


class Host:
    """A repository on a code host, with a change that was branched off before main moved on.

    old.yaml is at fault everywhere. After the fork, main mends mended.yaml and adds a fault in later.yaml. The change
    adds one in new.yaml, and then has a harmless commit.
    """

    def __init__(self, folder):
        self._folder = folder
        git("init", "-q", "-b", "main")
        git("config", "uploadpack.allowAnySHA1InWant", "true")
        git("config", "uploadpack.allowFilter", "true")
        self.fork = self._commit(old=BAD_POD, mended=BAD_POD)
        git("checkout", "-q", "-b", "change")
        self._commit(new=BAD_POD)
        self.head = self._commit(fine=GOOD_POD)
        git("checkout", "-q", "main")
        self.main = self._commit(mended=GOOD_POD, later=BAD_POD)
        git("checkout", "-q", "--detach")
        git("merge", "-q", "--no-edit", "change")
        self.merge = git("rev-parse", "HEAD").strip()

    def _commit(self, **pods):
        self._folder.write_all({f"{name}.yaml": pod.replace("web", name) for name, pod in pods.items()})
        git("add", ".")
        git("commit", "-q", "-m", "parent of nothing")
        return git("rev-parse", "HEAD").strip()

    def check_out(self, commit, *flags, shallow=True):
        """Does what both hosts' runners do, and moves into the clone."""
        git("init", "-q", "clone")
        os.chdir("clone")
        git("remote", "add", "origin", self._folder.path.as_uri())
        git("fetch", "-q", *["--depth=1"] * shallow, *flags, "origin", commit)
        git("checkout", "-q", commit)

    def pull_request(self, name="pull_request"):
        """The event names an older commit of main than the one that was merged, as GitHub's may."""
        event = {"pull_request.base.sha": self.fork, "pull_request.head.sha": self.head}
        sha = self.main if name == "pull_request_target" else self.merge
        return {"event": event, "env": {"GITHUB_EVENT_NAME": name, "GITHUB_SHA": sha}}


@pytest.fixture
def host(folder):
    return Host(folder)


def lint(folder, steps, inputs=None):
    workflow = {"on": {"workflow_call": {"inputs": inputs or {}}}, "jobs": {"a": {"runs-on": "ubuntu-latest"}}}
    workflow["jobs"]["a"]["steps"] = steps
    folder.write(".github/workflows/a.yml", yaml.safe_dump(workflow))
    folder.write("action.yml", (ROOT / "action.yml").read_text())
    os.makedirs(".git", exist_ok=True)
    return subprocess.run([tool("actionlint")], capture_output=True, text=True)


def test_actionlint_accepts_the_action_and_its_steps(folder):
    """It lints steps only in a workflow, and an action only where one uses it."""
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    done = lint(folder, [*ACTION["runs"]["steps"], {"uses": "./", "with": {"paths": "deploy"}}], inputs)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "no-such-input" in lint(folder, [{"uses": "./", "with": {"no-such-input": "a"}}]).stdout


def test_no_script_holds_an_expression():
    assert not [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")]


def test_paths_take_patterns_and_nothing_is_read_as_shell(folder, job):
    names = ["-a/prod/a.yaml", "[b].yaml", "deep/er/still/c.yml", "my $(touch ran)/prod/a.yaml"]
    folder.write_all(dict.fromkeys([*names, "b.yaml", "x/dev/a.yaml", "old apps/prod/a.yaml"], BAD_POD))
    done = job(paths="*/prod\n\n  [b].yaml\n**/*.yml\n", exclude="old apps\n`touch ran`", namespace="shop")
    assert (done.status, done.files) == (1, sorted(names)), done.log
    assert "`Pod shop/web`" in done.summary
    done = job(paths="b.yaml\n$(touch ran)/*")
    assert (done.status, "$(touch ran)/*" in done.log, list(folder.path.rglob("ran"))) == (2, True, [])


def test_inputs_reach_the_check(folder, job):
    folder.write_all({**chart("api", BAD_TOLERATION), "warned.yaml": WARNED_POD})
    assert job().files == ["api/templates/deployment.yaml", "warned.yaml"]
    inputs = {}, {"fail_on": "warning"}, {"strict": "true"}
    assert [job(render="false", **more).status for more in inputs] == [0, 1, 2]


def test_it_fetches_if_it_is_told_to(folder, job):
    with closing(Remote(folder.path)) as server:
        server.files["/web.yaml"] = BAD_POD.encode()
        folder.write("app/kustomization.yaml", f"resources: ['{server.url}/web.yaml']")
        assert [job(fetch=fetch, cache_dir=".cache").status for fetch in ("false", "true")] == [0, 1]


def test_it_fetches_what_the_base_names_too(folder, job):
    git("init", "-q", "-b", "main")
    with closing(Remote(folder.path)) as server:
        for version in ("v1", "v2"):
            server.files[f"/{version}.yaml"] = BAD_POD.encode()
            folder.write("app/kustomization.yaml", f"resources: ['{server.url}/{version}.yaml']")
            git("add", "app")
            git("commit", "-qm", version)
        assert job(fetch="true", cache_dir=".cache", base=git("rev-parse", "HEAD~").strip()).status == 0


def test_the_action_annotates_and_writes_its_files(folder, action):
    folder.write("a.yaml", BAD_POD)
    os.symlink("a.yaml", "out.sarif")
    done = action(sarif_file="out.sarif", markdown_file="out.md")
    assert done.log.startswith("::error file=a.yaml,line=9,")
    assert len(json.loads(Path("out.sarif").read_text())["runs"][0]["results"]) == 1
    assert (Path("out.md").read_text(), Path("a.yaml").read_text()) == (done.summary, BAD_POD)
    done = action(policy="missing.yaml")
    assert (done.status, "the check did not run" in done.summary) == (2, True)


@pytest.mark.parametrize(("commit", "shallow"), [("merge", True), ("head", True), ("head", False)])
def test_the_action_blames_a_pull_request_for_its_own_faults_alone(host, action, commit, shallow):
    host.check_out(getattr(host, commit), shallow=shallow)
    given = host.pull_request()
    if commit == "head":
        given["event"]["pull_request.base.sha"] = host.main
    done = action(**given)
    assert (done.status, done.files, "::warning" in done.log) == (1, ["new.yaml"], False), done.log
    assert shallow or git("rev-parse", "--is-shallow-repository") == "false\n"


@pytest.mark.parametrize(("commit", "base"), [("merge", "main"), ("head", "fork")], ids=["merged", "rebased"])
def test_the_action_in_a_merge_queue(host, action, commit, base):
    host.check_out(getattr(host, commit))
    assert action({"merge_group.base_sha": getattr(host, base)}).files == ["new.yaml"]


def test_the_action_checks_everything_where_it_has_no_base(host, action):
    host.check_out(host.merge)
    git("remote", "remove", "origin")
    for done, warns in (
        (action(), False),
        (action(**host.pull_request(), base="none"), False),
        (action(**host.pull_request()), True),
    ):
        assert (done.files, "The base could not be read" in done.log) == (["later.yaml", "new.yaml", "old.yaml"], warns)


def test_the_action_does_not_compare_the_target_branch_with_itself(host, action):
    host.check_out(host.main)
    done = action(**host.pull_request("pull_request_target"))
    assert (done.files, "not the pull request" in done.log) == (["later.yaml", "old.yaml"], True)


def test_a_base_that_is_named(host, job):
    host.check_out(host.head)
    assert job(base="origin/main").files == ["new.yaml"]
    done = job(base="--no-such-branch")
    assert (done.status, done.files) == (2, [])


def test_a_partial_clone(host, job):
    host.check_out(host.main, "--filter=blob:none")
    assert job(base=host.fork).files == ["later.yaml"]


def code_quality():
    report = Path(JOB["artifacts"]["reports"]["codequality"]).read_text()
    return sorted(entry["location"]["path"] for entry in json.loads(report))


@pytest.mark.parametrize("commit", ["head", "merge"])
def test_gitlab_blames_a_merge_request_for_its_own_faults_alone(host, gitlab, commit):
    host.check_out(getattr(host, commit))
    env = {"CI_MERGE_REQUEST_DIFF_BASE_SHA": host.fork}
    done = gitlab(env | {"CI_MERGE_REQUEST_TARGET_BRANCH_SHA": host.main if commit == "merge" else ""})
    assert (done.status, done.files, code_quality()) == (1, ["new.yaml"], ["new.yaml"]), done.log


def test_gitlab_checks_everything_where_it_has_no_base(host, gitlab):
    host.check_out(host.main)
    everything = ["later.yaml", "old.yaml"]
    done = gitlab({"CI_COMMIT_BRANCH": "main"})
    assert (done.status, done.files, code_quality()) == (1, everything, []), "or merge requests would seem to fix them"
    assert gitlab({"CI_COMMIT_BRANCH": "main"}, base="none").files == code_quality() == everything
    done = gitlab({"CI_MERGE_REQUEST_DIFF_BASE_SHA": "1" * 40})
    assert (done.files, code_quality(), "The base could not be read" in done.log) == (everything, everything, True)
