"""The chart's check of the policy, against the server's own."""

import copy

import pytest
from jsonschema import Draft202012Validator

from tools.values_schema import SAMPLES, policy_schema
from webhook.policy import parse_policy, require_known_rules
from webhook.policy.schema import PolicyError
from webhook.policy_file import document
from webhook.rules.catalog import RULES

SCHEMA = policy_schema()
CHART = Draft202012Validator(SCHEMA)
ABSENT = object()
VALUES = [ABSENT, None, True, False, 0, 1, 1.31, -1, 10**7, "", " ", "a", "1.31", "a b", "off", "warning"]
VALUES += [[], ["a"], [{}], [None], {}, {"a": "b"}, {"a": ["b"]}, {"a": {}}]
# What JSON Schema cannot say, or is not told. The chart's values.yaml lists them.
SERVER_ONLY = ("placeholder", "kind", "paths", "labels", "allocatable", "value")


def server_accepts(policy):
    try:
        require_known_rules(parse_policy(policy), RULES)
    except PolicyError:
        return False
    return True


def places(value, described, path=()):
    """The path of every value in a sample, of every key that it might have, and of one that it may not."""
    if isinstance(value, dict):
        known = described.get("properties", {})
        for key in {**value, **known, "misspelt": None}:
            yield (*path, key)
            yield from places(value.get(key), known.get(key, {}), (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield (*path, index)
            yield from places(item, described.get("items", {}), (*path, index))


def edited(policy, path, value):
    holder = policy = copy.deepcopy(policy)
    for step in path[:-1]:
        holder = holder[step]
    if value is not ABSENT:
        holder[path[-1]] = value
    elif isinstance(holder, list) or path[-1] in holder:
        del holder[path[-1]]
    return policy


def edits(sample):
    policy = document(sample.read_bytes())
    for path in places(policy, SCHEMA):
        for value in VALUES:
            yield path, edited(policy, path, value)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_the_chart_never_refuses_what_the_server_accepts(sample):
    accepted = [policy for _, policy in edits(sample) if server_accepts(policy)]
    assert len(accepted) > 20
    for policy in accepted:
        assert CHART.is_valid(policy), f"{policy}\nloosen that place in _BESIDE_READERS, in tools/values_schema.py"


@pytest.mark.parametrize("name", ["0.1", "manifests-0.1", "node-pools-0.1", "rollout-0.2", "render-0.2", "3"])
def test_the_chart_refuses_what_the_server_does(name):
    (sample,) = [path for path in SAMPLES if path.stem == f"policy-{name}"]
    in_sample = set(places(document(sample.read_bytes()), {}))
    judged = [policy for path, policy in edits(sample) if path in in_sample and set(path).isdisjoint(SERVER_ONLY)]
    refused = [policy for policy in judged if not server_accepts(policy)]
    assert len(refused) > 100
    assert [policy for policy in refused if CHART.is_valid(policy)] == []
