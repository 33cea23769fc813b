import pytest

from webhook.model.amounts import describe_amount, format_amount, parse_amount
from webhook.policy import parse_policy
from webhook.policy.schema import PolicyError


@pytest.mark.parametrize(
    ("written", "thousandths"),
    [
        ("100m", 100),
        (0.1, 100),
        (2, 2000),
        (".5", 500),
        ("1500u", 2),
        ("1Ki", 1_024_000),
        ("0.5Gi", 1000 << 29),
        ("1e3", 10**6),
        ("1E", 10**21),
        ("12e-1", 1200),
        *((bad, None) for bad in ("", "1GB", "1 Gi", "1K", "-1", "Gi", "١", True, [], float("nan"))),  # noqa: RUF001
    ],
)
def test_parse(written, thousandths):
    assert parse_amount(written) == thousandths


@pytest.mark.parametrize(
    ("resource", "written"), [("cpu", "1500m"), ("cpu", "1024"), ("memory", "3Gi"), ("memory", "5M")]
)
def test_format(resource, written):
    assert format_amount(resource, parse_amount(written)) == written


def test_odd_byte_counts_are_made_readable():
    assert [describe_amount("memory", parse_amount(n)) for n in (1105032704, "2Gi", 512)] == ["1053.8Mi", "2Gi", "512"]


@pytest.mark.parametrize(
    ("pool", "words"),
    [
        ({}, "nodePools[0].name: is required"),
        ({"name": "a", "label": {}}, "did you mean labels"),
        ({"name": "a", "labels": {"spot": True}}, "labels.spot: must be a label value in quotes"),
        ({"name": "a", "labels": ["spot"]}, "labels: must be a mapping"),
        ({"name": "a", "taints": [{"key": "a", "effect": "Never"}]}, "taints[0].effect"),
        ({"name": "a", "allocatable": {"memory": "4GB"}}, "allocatable.memory: must be a quantity"),
        ({"name": "a", "maxNodes": 0}, "maxNodes"),
    ],
)
def test_a_bad_node_pool_is_named(pool, words):
    with pytest.raises(PolicyError) as raised:
        parse_policy({"scheduling": {"nodePools": [pool]}})
    assert words in str(raised.value)
