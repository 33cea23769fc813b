import copy
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.objects import expr, term
from tests.support.storage import AZURE_DISK, EKS_AUTO, VSPHERE, csi, provisioned
from tests.support.storage import ebs_volume as volume
from webhook.model.disks import Topology
from webhook.model.labels import BETA_REGION, BETA_TO_GA, BETA_ZONE, HOSTNAME, REGION, ZONE
from webhook.model.paths import dig
from webhook.model.selectors import Requirement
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
    assert on_create(volume(source=EBS, terms=[term(HOST)])).notes == on_create(volume(source=NFS)).notes == []


@pytest.mark.parametrize(
    ("made", "warns"),
    [
        (provisioned(volume(source=csi("/subscriptions/s", AZURE_DISK)), identity=False), True),
        (volume(source=csi("vol-1", EKS_AUTO)), True),
        (provisioned(volume(source=csi("uuid", VSPHERE))), False),
        (provisioned(volume(source=csi("vol-1"), labels=PLACED, terms=[term(HOST)])), False),
        (volume(source=csi("local-ebs://dev/xvdbz")), False),
        (volume(source=csi("local-ebs://dev/xvdbz"), labels=PLACED), False),
        (volume(source=csi("file:uuid", VSPHERE)), False),
    ],
)
def test_volumes_that_are_not_patched(made, warns):
    plan = on_create(made)
    assert (plan.volume, bool(plan.notes)) == (made, warns)


# A volume's terms, and the labels that it gains from a cloud that says zone a of region r.
CONFINED = {
    "by the beta key": ([term(expr(BETA_ZONE, "In", "a"))], {}),
    "by a driver's key": ([term(expr(EBS_ZONE, "In", "a"))], {}),
    "by a tag category": ([term(expr("topology.csi.vmware.com/room", "In", "a"))], {}),
    "by the GA key": ([term(IN_A)], {ZONE: "a"}),
    "by both GA keys": ([term(IN_A, IN_R)], PLACED),
    "by two keys": ([term(IN_A), term(expr(BETA_ZONE, "In", "a"))], {}),
}


@pytest.mark.parametrize(("terms", "gained"), CONFINED.values(), ids=CONFINED)
def test_a_confined_volume_gains_only_labels_that_its_affinity_demands(terms, gained):
    plan = on_create(volume(labels={}, terms=terms), cloud=Topology(("a",), ("r",)))
    assert plan == (volume(labels=gained, terms=terms), [], [])


def test_a_zone_whose_name_holds_the_separator_gets_no_label():
    stored = on_create(volume(), cloud=Topology(("dc__1",))).volume
    assert stored == volume(terms=[term(expr(ZONE, "In", "dc__1"))])


OUTPOST = "topology.ebs.csi.aws.com/outpost-id"
ON_OUTPOST = {"cloud": Topology(("a",), ("r",)), "driver_requires": (Requirement(OUTPOST, "In", ("op-1",)),)}


def test_a_driver_may_require_more_than_the_zone():
    here, elsewhere = expr(OUTPOST, "In", "op-1"), expr(OUTPOST, "In", "op-2")
    for terms, stored in ((None, [term(IN_A, IN_R, here)]), ([term(IN_A)], [term(IN_A, here)])):
        assert dig(on_create(volume(source=EBS, terms=terms), **ON_OUTPOST).volume, *TERMS_PATH) == stored
    (conflict,) = on_create(volume(source=EBS, terms=[term(elsewhere)]), **ON_OUTPOST).conflicts
    assert "op-1" in conflict.message and "op-2" in conflict.message
    plan = on_create(volume(source=EBS), **ON_OUTPOST, nodes=[PLACED])
    assert dig(plan.volume, *TERMS_PATH) == [term(IN_A, IN_R)]
    assert f"carries {OUTPOST}" in plan.notes[0]


# The nodes' labels; the requirements that an EBS disk in zone a of region r gets; its labels; a warning.
ON_NODES = {
    "GA keys": ([{**PLACED, BETA_ZONE: "a"}], [IN_A, IN_R], PLACED, ""),
    "beta keys": (
        [{BETA_ZONE: "a", BETA_REGION: "r"}],
        [expr(BETA_ZONE, "In", "a"), expr(BETA_REGION, "In", "r")],
        {BETA_ZONE: "a", BETA_REGION: "r"},
        f"uses {BETA_ZONE}",
    ),
    "GA keys only in another zone": (
        [{ZONE: "b", REGION: "r"}, {BETA_ZONE: "a"}],
        [expr(BETA_ZONE, "In", "a")],
        {BETA_ZONE: "a"},
        "the region is left out",
    ),
    "another name for the region": ([{ZONE: "a", REGION: "east"}], [IN_A], {ZONE: "a"}, "the region is left out"),
    "the driver's key": ([{EBS_ZONE: "a"}], [expr(EBS_ZONE, "In", "a")], None, f"uses {EBS_ZONE}"),
    "the driver's key, with other names": ([{EBS_ZONE: "use1-az1"}], None, None, f"carries {ZONE}"),
    "another driver's key": ([{"topology.gke.io/zone": "a"}], None, None, f"carries {ZONE}"),
    "a region alone": ([{REGION: "r"}], None, None, f"carries {ZONE}"),
    "no node in the zone yet": ([{ZONE: "b", REGION: "r"}], [IN_A, IN_R], PLACED, "will wait for one"),
}


@pytest.mark.parametrize(("nodes", "written", "labels", "warning"), ON_NODES.values(), ids=ON_NODES)
def test_only_keys_that_the_nodes_carry_are_written(nodes, written, labels, warning):
    plan = on_create(volume(source=EBS), cloud=Topology(("a",), ("r",)), nodes=nodes)
    assert plan.volume == volume(source=EBS, labels=labels, terms=written and [term(*written)])
    assert warning in " ".join(plan.notes) and bool(plan.notes) == bool(warning)
    assert on_update(volume(source=EBS), plan.volume, looked_up=True) == plan.volume


def test_a_label_of_its_own_that_no_node_can_meet_draws_a_warning():
    assert f"label {ZONE} of a node" in on_create(volume(labels={ZONE: "a"}), nodes=[{BETA_ZONE: "a"}]).notes[-1]
    assert on_create(volume(labels={BETA_ZONE: "a"}), nodes=[{ZONE: "a"}]).notes == []


# The stored terms of a volume with a label for zone a, and those of an update, where affinity is mutable.
CHANGES = {
    "widened": ([term(IN_A)], [term(expr(ZONE, "In", "a", "b"))]),
    "moved": ([term(IN_A, IN_R)], [term(expr(ZONE, "In", "b"))]),
    "given another term": ([term(IN_A)], [term(IN_A), term(HOST)]),
    "freed of its region": ([term(IN_A, IN_R)], [term(IN_A)]),
    "freed of its host": ([term(IN_A, HOST)], [term(IN_A)]),
}


@pytest.mark.parametrize(("stored", "sent"), CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("looked_up", [False, True])
def test_an_update_may_change_affinity(stored, sent, looked_up):
    changed = volume(labels=PLACED, terms=sent)
    assert on_update(changed, volume(labels=PLACED, terms=stored), looked_up=looked_up) == changed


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


@pytest.mark.slow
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


def schedulable(obj, node):
    """As the scheduler's VolumeBinding and VolumeZone filters judge."""
    terms, own = terms_of(obj), obj["metadata"]["labels"]
    labels_met = all(node.get(key, node.get(BETA_TO_GA.get(key))) == value for key, value in own.items())
    unconstrained = not node.keys() & {ZONE, BETA_ZONE, REGION, BETA_REGION}
    return (not terms or any(t.matches(node, None) for t in terms)) and (labels_met or unconstrained)


@settings(max_examples=300)
@given(
    st.sets(st.sampled_from([ZONE, BETA_ZONE, EBS_ZONE, REGION, BETA_REGION])),
    st.sets(st.sampled_from([ZONE, BETA_ZONE, REGION, BETA_REGION])),
    TERMS,
    st.booleans(),
)
def test_whatever_keys_the_nodes_carry_no_node_of_the_zone_is_lost(carried, labelled, terms, beta_keys):
    def labels(keys, zone):
        return {key: "r" if key.endswith("region") else zone for key in sorted(keys)}

    original, nodes = volume(source=EBS, labels=labels(labelled, "a"), terms=terms), [labels(carried, z) for z in "ab"]
    plan = on_create(original, cloud=Topology(("a",), ("r",)), nodes=nodes, beta_keys=beta_keys)
    assert schedulable(plan.volume, nodes[0]) == schedulable(original, nodes[0])
    assert on_update(original, plan.volume, looked_up=True)["spec"] == plan.volume["spec"]


NFS = {"nfs": {"server": "nfs.invalid", "path": "/"}}
SOURCES_WITH_NO_NODES = {
    "EBS": (EBS, True),
    "EKS Auto Mode": (csi("vol-1", EKS_AUTO), True),
    "GCE": ({"gcePersistentDisk": {"pdName": "d"}}, True),
    "Azure": (csi("/d", AZURE_DISK), True),
    "NFS": (NFS, False),
    "EFS": (csi("fs-1", "efs.csi.aws.com"), False),
    "Cinder": ({"cinder": {"volumeID": "1"}}, False),
    "vSphere": (csi("1", VSPHERE), False),
}


@pytest.mark.parametrize(("source", "patches"), SOURCES_WITH_NO_NODES.values(), ids=SOURCES_WITH_NO_NODES)
@pytest.mark.parametrize("terms", [None, [term(HOST)]])
def test_with_no_nodes_only_a_disk_of_a_cloud_that_labels_them_all_is_patched(source, patches, terms):
    made = volume(labels={ZONE: "a"}, source=source, terms=terms)
    plan = on_create(made)
    assert (plan.volume != made, bool(plan.notes)) == (patches, not patches)


@pytest.mark.parametrize(
    ("nodes", "patches"),
    [([{}], False), ([{}, {ZONE: "b"}], False), ([{}, {ZONE: "a"}], True), ([{ZONE: "b"}], True)],
)
def test_a_share_that_runs_on_a_node_with_no_zone_is_not_tied_to_a_zone_with_no_node(nodes, patches):
    made = volume(labels={ZONE: "a"}, source=NFS)
    assert (on_create(made, nodes=nodes).volume != made) == patches
