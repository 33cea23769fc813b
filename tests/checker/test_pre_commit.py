"""The pre-commit hook."""

import re
import shlex

import yaml

from tests.support.checking import BAD_POD
from tests.support.process import ROOT
from tests.support.rendering import BAD_TOLERATION, chart


def test_the_hook_renders_the_chart_of_a_changed_file(folder):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    folder.write_all({**chart("api", BAD_TOLERATION), "api/templates/_helpers.tpl": "{{/* none */}}", "a.tpl": "{{"})
    changed = [name for name in ("api/templates/_helpers.tpl", "a.tpl") if re.search(hook["files"], name)]
    assert folder.run(*shlex.split(hook["entry"])[1:], *changed)[0] == 1


def test_the_hook_passes_other_yaml_and_fails_a_fault(folder):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    folder.write("values.yaml", "a: 1\n")
    folder.write("web.yaml", BAD_POD)
    arguments = shlex.split(hook["entry"])[1:]
    assert [folder.run(*arguments, name)[0] for name in ("values.yaml", "web.yaml")] == [0, 1]
