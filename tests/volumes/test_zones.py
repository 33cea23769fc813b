import json

import pytest

from tests.support.process import berth
from webhook.volumes.zones import choose_zones, fnv1

# name, its zone of a, b and c, and its two zones
VECTORS = """
henley a ab; henley-0 a ab; henley-1 b ac; henley-2 c bc; henley-3 a ab; henley-4 b ac; henley- c ac; henley-a c ac;
medium--1 c ab; medium-henley-1 b ac; loud-henley-1 b ac; quiet-henley-2 c bc; medium-henley-2 c bc;
medium-henley-3 a ab; medium-henley-4 b ac; medium-alpha-henley-2 c bc; medium-beta-henley-3 a ab;
medium-gamma-henley-4 b ac; medium-henley--2 a ac; medium-henley--3 b bc; medium-henley--4 c ab; henley-007 b ac;
henley-4000000000 a ab; henley-4294967296 b bc; henley-000000000000007 b ac
"""


def test_the_hash():
    assert [fnv1(text) for text in ("henley", "henley-", "henley-a")] == [1180403676, 2652299129, 1459735322]


@pytest.mark.parametrize(("name", "single", "two"), [row.split() for row in VECTORS.split(";")])
def test_kubernetes_vectors(name, single, two):
    assert choose_zones(name, "cabb") == list(single)
    assert choose_zones(name, "cabb", 2) == list(two)


def test_many_zones():
    for replicas, expected in ((2, "ab cd ef gh"), (3, "abc def ghi abc")):
        assert ["".join(choose_zones(f"henley-{i}", "abcdefghi", replicas)) for i in range(4)] == expected.split()


def test_edges():
    assert choose_zones("henley-1", "abc", 999_999_999) == list("abc")
    assert choose_zones("henley", []) == choose_zones("x-4294967295", "abc") == []
    assert choose_zones("henley", ["b", "B", "a"]) == ["B"]
    for unindexed in ("henley-\N{ARABIC-INDIC DIGIT ONE}", "henley-+1", "henley-1\n", "henley-" + "9" * 5000):
        assert choose_zones(unindexed, "abcdefg") == ["abcdefg"[fnv1(unindexed) % 7]]


def test_the_command():
    assert berth("zone", "henley-1", "henley", "--zones", "c,b, a").stdout == "henley-1  b\nhenley    a\n"
    done = berth("zone", "henley-1", "--zones", "a,b,c", "--replicas", 2, "--format", "json")
    assert json.loads(done.stdout) == {"zones": {"henley-1": ["a", "c"]}}


@pytest.mark.parametrize("args", [("x", "--zones", "a,,b"), ("", "--zones", "a"), ("x", "--zones=a", "--replicas=0")])
def test_wrong_usage(args):
    done = berth("zone", *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert "berth zone: error: argument" in done.stderr
