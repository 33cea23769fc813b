import copy
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.objects import expr, term, volume
from webhook.model.disks import Topology
from webhook.model.labels import BETA_REGION, BETA_ZONE, HOSTNAME, REGION, ZONE
from webhook.model.paths import dig
from webhook.volumes.affinity import on_create, on_update
from webhook.volumes.topology import TERMS_PATH, terms_of

EBS_ZONE = "topology.ebs.csi.aws.com/zone"
EBS = {"awsElasticBlockStore": {"volumeID": "vol-1"}}
AZURE = {"azureDisk": {"diskName": "d", "diskURI": "/d"}}
IN_A, IN_R, HOST = expr(ZONE, "In", "a"), expr(REGION, "In", "r"), expr(HOSTNAME, "In", "n1")
NAMED = {"matchFields": [expr("metadata.name", "In", "n1")]}
PLACED = {ZONE: "a", REGION: "r"}

ROWS = {
    "no affinity": (volume(labels=PLACED), [term(IN_A, IN_R)]),
    "beta labels": (volume(labels={BETA_ZONE: "a", BETA_REGION: "r"}), [term(IN_A, IN_R)]),
    "two zones": (volume(labels={ZONE: "b__a", BETA_ZONE: "a__b"}), [term(expr(ZONE, "In", "a", "b"))]),
    "a region alone": (volume(labels={REGION: "r"}, terms=[term(HOST), term(IN_R)]), [term(HOST, IN_R), term(IN_R)]),
    "every open term": (volume(labels=PLACED, terms=[term(HOST), term(IN_A)]), [term(HOST, IN_A), term(IN_A)]),
    "a term that is too wide": (
        volume(labels=PLACED, terms=[term(expr(ZONE, "In", "a", "b"))]),
        [term(expr(ZONE, "In", "a", "b"), IN_A)],
    ),
    "a driver's key": (
        volume(labels=PLACED, terms=[term(expr(EBS_ZONE, "In", "a"))]),
        [term(expr(EBS_ZONE, "In", "a"))],
    ),
    "another driver's key": (
        volume(labels=PLACED, terms=[term(expr("x.io/zone", "In", "a"))]),
        [term(expr("x.io/zone", "In", "a"))],
    ),
    "a key of unknown meaning": (
        volume(labels=PLACED, terms=[term(expr("x.io/zone", "In", "dmz"))]),
        [term(expr("x.io/zone", "In", "dmz"), IN_A)],
    ),
    "an empty term stays empty": (volume(labels=PLACED, terms=[{}]), [{}]),
    "names pin nothing": (volume(labels=PLACED, terms=[NAMED]), [{**NAMED, **term(IN_A)}]),
    "an Azure fault domain": (volume(labels={BETA_ZONE: "0", BETA_REGION: "r"}, source=AZURE), [term(IN_R)]),
    "a digit elsewhere is a zone": (volume(labels={ZONE: "1"}), [term(expr(ZONE, "In", "1"))]),
    "no labels": (volume(), None),
    "a void label": (volume(labels={ZONE: "a____b"}), None),
    "a local disk is not in a whole zone": (volume(labels=PLACED, source={"local": {"path": "/mnt"}}), None),
    "no terms: the API server refuses it": (volume(labels=PLACED, terms=[]), []),
}


@pytest.mark.parametrize(("given_volume", "terms"), ROWS.values(), ids=ROWS)
def test_terms_after_creation(given_volume, terms):
    plan = on_create(given_volume)
    assert (plan.conflicts, dig(plan.volume, *TERMS_PATH)) == ([], terms)


def test_labels_are_kept_and_ga_labels_added():
    labels = {BETA_ZONE: "a", BETA_REGION: "r", "team": "x"}
    assert on_create(volume(labels=labels)).volume["metadata"]["labels"] == labels | PLACED


def test_beta_keys_add_no_ga_label_that_old_nodes_lack():
    stored = on_create(volume(labels={BETA_ZONE: "a"}), beta_keys=True).volume
    assert stored == volume(labels={BETA_ZONE: "a"}, terms=[term(expr(BETA_ZONE, "In", "a"))])


@pytest.mark.parametrize(
    ("given_volume", "cloud", "named"),
    [
        (volume(labels={ZONE: "one", BETA_ZONE: "two"}), None, ("one", "two")),
        (volume(labels={ZONE: "one"}, terms=[term(expr(EBS_ZONE, "In", "two")), {}]), None, ("one", "two")),
        (volume(labels={ZONE: "one"}, terms=[term(expr(ZONE, "NotIn", "one"))]), None, ("one", "NotIn")),
        (volume(labels={REGION: "one"}, terms=[term(expr(BETA_REGION, "In", "two"))]), None, ("one", "two")),
        (volume(labels={ZONE: "us-east-1a", REGION: "eu-west-1"}, source=EBS), None, ("us-east-1a", "eu-west-1")),
        (volume(labels={ZONE: "one"}), Topology(("two",)), ("one", "two")),
    ],
)
def test_a_conflict_names_both_values_and_changes_nothing(given_volume, cloud, named):
    plan = on_create(given_volume, cloud=cloud)
    (conflict,) = plan.conflicts
    assert all(value in conflict.message for value in named)
    assert plan.volume == given_volume


def test_only_a_cloud_disk_with_nothing_to_go_by_draws_a_note():
    assert "vol-1" in on_create(volume(source=EBS)).notes[0]
    assert on_create(volume(source=EBS, terms=[term(HOST)])).notes == on_create(volume()).notes == []


def test_an_update_adds_nothing_new():
    for old in (volume(labels=PLACED), volume(labels=PLACED, terms=[term(HOST)])):
        assert on_update(old, old) == old
    moved = volume(labels=PLACED, terms=[term(expr(HOSTNAME, "In", "n2"))])
    assert on_update(moved, volume(labels=PLACED, terms=[term(HOST, IN_A)])) == moved


def test_an_update_repeats_the_clouds_answer_without_asking():
    stored = on_create(volume(source=EBS), cloud=Topology(("a",), ("r",))).volume
    assert on_update(volume(source=EBS), stored) == stored


ZONES = st.sampled_from("abc")
KEYS = st.sampled_from([ZONE, BETA_ZONE, EBS_ZONE, "disk"])
EXPRESSIONS = st.one_of(
    st.builds(expr, KEYS, st.sampled_from(["In", "NotIn"]), ZONES),
    st.builds(expr, KEYS, st.just("In"), ZONES, ZONES),
    st.builds(expr, KEYS, st.sampled_from(["Exists", "DoesNotExist"])),
)
TERMS = st.none() | st.lists(
    st.just(NAMED) | st.lists(EXPRESSIONS, max_size=3).map(lambda e: term(*e)), min_size=1, max_size=3
)
NODES = [
    {ZONE: zone, REGION: "r", **dict.fromkeys(others, zone), **disk}
    for zone, others, disk in product("abcd", [(), [BETA_ZONE], [EBS_ZONE], [BETA_ZONE, EBS_ZONE]], [{}, {"disk": "a"}])
]


def reach(obj):
    terms = terms_of(obj)
    return [node for node in NODES if not terms or any(t.matches(node, None) for t in terms)]


@settings(max_examples=600)
@given(TERMS, st.sampled_from([ZONE, BETA_ZONE]), st.sampled_from(["a", "b__a"]))
def test_a_patch_leaves_exactly_the_old_reach_within_the_disks_zones(terms, key, zones):
    original = volume(labels={key: zones, REGION: "r"}, terms=terms)
    untouched = copy.deepcopy(original)
    plan = on_create(original)
    assert original == untouched
    attachable = [node for node in reach(original) if node[ZONE] in zones.split("__")]
    if plan.conflicts:
        # Only a node that lacks the key of a NotIn could have slipped through.
        assert not [node for node in attachable if BETA_ZONE in node and EBS_ZONE in node]
        return
    assert reach(plan.volume) == attachable
    assert len(terms_of(plan.volume)) == len(terms or [0])
    assert on_create(plan.volume) == plan
    assert on_update(original, plan.volume)["spec"] == plan.volume["spec"]
