import copy
import datetime
import doctest

import pytest

from tests.support.checking import BAD_POD
from tests.support.objects import deployment, pod
from webhook import api


def test_the_public_names():
    assert api.__all__ == ["BerthError", "Finding", "check", "check_objects"]
    assert " ".join(api.Finding._fields) == "rule severity file line kind namespace name field message remedy"
    assert doctest.testmod(api) == (0, 3)


def test_check(tmp_path):
    for name in ("a.yaml", "b.yaml"):
        (tmp_path / name).write_text(BAD_POD)
    (tmp_path / "policy.txt").write_text("rules: {node-selector-invalid: warning}")
    (finding,) = api.check(tmp_path, policy=tmp_path / "policy.txt", namespace="shop", exclude=["b.yaml"])
    assert finding[:7] == ("node-selector-invalid", "warning", str(tmp_path / "a.yaml"), 9, "Pod", "shop", "web")


def test_check_never_passes_by_accident(tmp_path):
    with pytest.raises(api.BerthError, match="no Kubernetes objects"):
        api.check(tmp_path)
    with pytest.raises(api.BerthError, match="no paths"):
        api.check()
    assert api.check(tmp_path, allow_empty=True) == []
    (tmp_path / "a.yaml").write_text("a: [")
    with pytest.raises(api.BerthError, match=r"a\.yaml:1: not valid YAML"):
        api.check(tmp_path)


def test_check_objects_leaves_them_as_they_are():
    patch = deployment(containers=[], nodeSelector={"gone": None, "a": 1, "day": datetime.date(2026, 1, 2)})
    before = copy.deepcopy(patch)
    assert [(f.file, f.line, f.field[-2:]) for f in api.check_objects([patch])] == [("", 0, ".a")]
    assert patch == before


@pytest.mark.parametrize("obj", [{"spec": {}}, None, "text", pod(nodeSelector={"a": {1}})])
def test_check_objects_refuses_what_is_no_object(obj):
    with pytest.raises(api.BerthError, match=r"objects\[1\]"):
        api.check_objects([pod(), obj])
