import copy
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.objects import claim, expr, node, term, volume
from tests.support.storage import EBS, csinode, pooled, storage_class, watched
from webhook.model.annotations import SELECTED_NODE
from webhook.model.labels import BETA_ZONE, HOSTNAME, ZONE
from webhook.volumes import spread
from webhook.volumes.inventory import Inventory
from webhook.volumes.siblings import ZONE_ANNOTATION
from webhook.volumes.zones import choose_zones

NODES = [node(f"n-{zone}", zone) for zone in "abc"]
POOL, DYNAMIC = storage_class("pool"), storage_class("pool", EBS)


def wish(name, labels=None, **spec):
    made = claim(name, **{"storageClassName": "pool", **spec})
    made["metadata"]["labels"] = labels or {}
    return made


def placed(name, zone, labels=None, **spec):
    return wish(name, labels, storageClassName="other", selector={"matchLabels": {ZONE: zone}}, **spec)


def stock(zones):
    return [pooled(f"v{i}", zone) for i, zone in enumerate(zones)]


def drivers(zones="abc"):
    return [obj for zone in zones for obj in (node(f"n-{zone}", zone), csinode(f"n-{zone}", {EBS: None}))]


def choose(new, *objects, kind=POOL, **options):
    cluster, before = watched(*objects), copy.deepcopy(new)
    held = (cluster.objects(kind).values() for kind in ("PersistentVolumeClaim", "PersistentVolume"))
    choice = spread.choose(new, spread.View(cluster, kind, *held), **options)
    assert new == before
    return choice


def zone_of(choice):
    return choice.claim["metadata"].get("annotations", {}).get(ZONE_ANNOTATION)


def test_a_pool_claim_gets_a_selector_and_keeps_its_own():
    volumes = [*stock("abc"), volume("fast", labels={ZONE: "b", "tier": "fast"}, storageClassName="pool")]
    volumes[-1]["status"] = {"phase": "Available"}
    choice = choose(wish("data-henley-1", selector={"matchLabels": {"tier": "fast"}}), *NODES, *volumes)
    assert choice.claim["spec"]["selector"] == {"matchLabels": {"tier": "fast", ZONE: "b"}}
    assert (zone_of(choice), choice.note) == ("b", "")
    assert not spread.is_open(choice.claim)


def test_the_selector_uses_a_key_that_the_volume_carries():
    choice = choose(wish("henley-0"), *NODES, pooled("old", "a", key=BETA_ZONE))
    assert choice.claim["spec"]["selector"] == {"matchLabels": {BETA_ZONE: "a"}}


def changed(obj, part, **fields):
    return {**obj, part: {**obj[part], **fields}}


UNFIT = {
    "too small": pooled("v", "a", capacity={"storage": "1G"}),
    "access mode": pooled("v", "a", accessModes=["ReadOnlyMany"]),
    "block": pooled("v", "a", volumeMode="Block"),
    "attributes": pooled("v", "a", volumeAttributesClassName="gold"),
    "other class": pooled("v", "a", "other"),
    "reserved": pooled("v", "a", claimRef={"namespace": "default", "name": "other"}),
    "released": changed(pooled("v", "a"), "status", phase="Released"),
    "going": changed(pooled("v", "a"), "metadata", deletionTimestamp="2030-01-01T00:00:00Z"),
    "affinity but no label": pooled("v", None, terms=[term(expr(ZONE, "In", "a"))]),
    "two zones in one label": pooled("v", "a__b"),
    "a zone with no node": pooled("v", "d"),
}


@pytest.mark.parametrize("unfit", UNFIT.values(), ids=UNFIT)
def test_never_pinned_to_a_zone_that_cannot_serve_it(unfit):
    new = wish("henley-0")
    choice = choose(new, *NODES, unfit)
    assert choice.claim is new
    assert 'claim "henley-0" is not pinned to a zone: there is no Available volume' in choice.note
    assert zone_of(choose(new, *NODES, unfit, pooled("big", "c", capacity={"storage": "1.5Gi"}))) == "c"


def test_a_volume_that_an_earlier_claim_will_take_is_not_offered_twice():
    pending = wish("theirs", namespace="other", selector={"matchLabels": {ZONE: "a"}})
    assert zone_of(choose(wish("henley"), *NODES, *stock("ab"), pending)) == "b"
    assert zone_of(choose(wish("henley"), *NODES, *stock("aab"), pending)) == "a"
    assert zone_of(choose(wish("henley"), *NODES, *stock("ab"), wish("bound", volumeName="v0"))) == "b"
    half_bound = pooled("theirs", "a", claimRef={"namespace": "other", "name": "theirs"})
    assert zone_of(choose(wish("henley"), *NODES, *stock("ab"), pending, half_bound)) == "a"


def test_earlier_claims_take_the_smallest_volume_that_they_select():
    fast = [changed(pooled(name, "a"), "metadata", labels={ZONE: "a", "tier": "fast"}) for name in ("one", "two")]
    waiting = [wish(f"theirs-{i}", namespace="other", selector={"matchLabels": {"tier": "fast"}}) for i in range(2)]
    assert zone_of(choose(wish("henley"), *NODES, *fast, *stock("b"), *waiting)) == "b"
    assert zone_of(choose(wish("henley"), *NODES, *fast, *stock("b"), waiting[0])) == "a"
    large = pooled("large", "b", capacity={"storage": "2Gi"})
    assert zone_of(choose(wish("henley"), *NODES, large, *stock("a"), wish("theirs", namespace="other"))) == "b"


def test_a_pool_too_varied_to_work_out_in_time_pins_nothing():
    volumes = [changed(pooled(f"v{i}", "a"), "metadata", labels={ZONE: "a", "serial": str(i)}) for i in range(300)]
    waiting = [wish(f"w{i}", namespace="other", selector={"matchLabels": {"serial": str(i)}}) for i in range(299)]
    assert zone_of(choose(wish("henley"), *NODES, *volumes, *waiting[:20])) == "a"
    choice = choose(wish("henley"), *NODES, *volumes, *waiting)
    assert (zone_of(choice), "too many unlike claims" in choice.note) == (None, True)


def test_an_inventory_follows_its_cluster():
    cluster = watched(*drivers(), *stock("abc"), placed("data-henley-0", "a"))
    followed = Inventory(cluster)
    cluster.put("Node", node("n-a", "d", unschedulable=True))
    cluster.put("PersistentVolumeClaim", wish("data-henley-1"))
    for kind, key in (("CSINode", ("", "n-b")), ("PersistentVolume", ("", "v0")), ("Node", ("", "n-c"))):
        cluster.remove(kind, [key])
    cluster.remove("PersistentVolumeClaim", [("default", "data-henley-0")])
    assert vars(followed) == vars(Inventory(cluster))
    assert list(followed.claims) == [("default", "data-henley-1")]


def test_a_claim_that_a_volume_names_is_left_alone():
    new = wish("henley")
    mine = pooled("mine", "c", claimRef={"namespace": "default", "name": "henley"})
    assert choose(new, *NODES, *stock("abc"), mine) == spread.Choice(new)


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (node("n-a", "a", unschedulable=True), "b"),
        (node("n-a", "a", taints=[{"key": "k", "effect": "NoSchedule"}]), "b"),
        (node("n-a", "a", taints=[{"key": "k", "effect": "NoExecute"}]), "b"),
        (changed(node("n-a", "a"), "status", conditions=[{"type": "Ready", "status": "Unknown"}]), "b"),
        (node("n-a", "a", taints=[{"key": "k", "effect": "PreferNoSchedule"}]), "a"),
        (node("n-a", labels={BETA_ZONE: "a"}), "a"),
    ],
)
def test_candidates_have_a_usable_node(first, expected):
    assert zone_of(choose(wish("henley"), first, *NODES[1:], *stock("abc"))) == expected


@pytest.mark.parametrize("key", [ZONE, BETA_ZONE])
def test_allowed_topologies(key):
    def within(*zones):
        terms = [{"matchLabelExpressions": [{"key": key, "values": [zone]}]} for zone in zones]
        return [choose(wish(f"henley-{i}"), *drivers(), kind={**DYNAMIC, "allowedTopologies": terms}) for i in (0, 1)]

    assert list(map(zone_of, within("b", "c"))) == ["b", "c"]
    assert "no zone that its class allows" in within("d")[0].note


@pytest.mark.parametrize("provisioner", [EBS, "kubernetes.io/aws-ebs"])
def test_a_provisioner_gets_a_node_that_runs_its_driver(provisioner):
    others = [node("bare", "b"), csinode("bare", {"other.example.com": 1}), node("a-cordoned", "b", unschedulable=True)]
    kind = storage_class("pool", provisioner)
    choice = choose(wish("henley-1"), *drivers(), *others, csinode("a-cordoned", {EBS: 1}), kind=kind)
    assert choice.claim["metadata"]["annotations"] == {SELECTED_NODE: "n-b", ZONE_ANNOTATION: "b"}
    assert "selector" not in choice.claim["spec"]
    assert f'no usable node whose CSINode lists "{EBS}"' in choose(wish("henley-1"), *NODES, kind=kind).note


def test_a_member_keeps_its_node_and_members_avoid_each_others():
    objects = [obj for name in "xyz" for obj in (node(name, "a"), csinode(name, {EBS: None}))]
    for name in ("data-db-0", "data-db-3", "data-db-6", "logs-db-3"):
        objects.append(choose(wish(name), *objects, kind=DYNAMIC).claim)
    nodes = [obj["metadata"]["annotations"][SELECTED_NODE] for obj in objects[-4:]]
    assert sorted(nodes[:3]) == list("xyz")
    assert nodes[3] == nodes[1]


def test_a_pool_whose_class_is_missing_or_names_no_real_driver():
    for kind in ({}, storage_class("pool", "example.com/manual")):
        assert choose(wish("henley-2"), *NODES, *stock("abc"), kind=kind).claim["spec"]["selector"]


@pytest.mark.parametrize(
    "spec",
    [
        {"volumeName": "v"},
        {"dataSource": {"kind": "VolumeSnapshot", "name": "s"}},
        {"dataSourceRef": {"kind": "VolumeSnapshot", "name": "s"}},
        {"selector": {"matchLabels": {BETA_ZONE: "a"}}},
        {"selector": {"matchLabels": {HOSTNAME: "n"}}},
        {"selector": {"matchExpressions": [expr(ZONE, "NotIn", "a")]}},
        {"selector": {"matchExpressions": "wrong"}},
    ],
)
def test_claims_that_name_a_place_are_not_open(spec):
    assert spread.is_open(wish("c"))
    assert not spread.is_open(wish("c", **spec))


def test_a_member_stays_in_its_zone_whatever_the_hash_or_the_nodes_health():
    bound = [wish("data-henley-0", volumeName="old"), volume("old", terms=[term(expr(ZONE, "In", "c"))])]
    cordoned = node("n-c", "c", unschedulable=True)
    assert zone_of(choose(wish("logs-henley-0"), *NODES, cordoned, *stock("abc"), *bound)) == "c"
    short = choose(wish("logs-henley-0"), *NODES, *stock("ab"), *bound)
    assert zone_of(short) is None
    assert 'other claims are in "c"' in short.note


@pytest.mark.parametrize(
    ("name", "labels", "other", "joins"),
    [
        ("logs-my-henley-0", {"use": "logs"}, placed("data-my-henley-0", "c", {"use": "data"}), True),
        ("pg-wal-henley-0", {"app": "db"}, placed("pg-data-henley-0", "c", {"app": "db"}), True),
        ("logs-henley-0", {}, placed("pg-data-henley-0", "c"), True),
        ("data-users-henley-0", {"app": "users"}, placed("data-orders-henley-0", "c", {"app": "orders"}), False),
        ("data-users-henley-0", {}, placed("data-orders-henley-0", "c"), False),
        ("logs-henley-0", {}, placed("data-henley-0", "c", namespace="other"), False),
        ("logs-henley-0", {}, placed("data-web-0", "c"), False),
        ("logs-henley-0", {}, changed(placed("data-henley-0", "c"), "metadata", deletionTimestamp="now"), False),
    ],
)
def test_who_is_a_sibling(name, labels, other, joins):
    assert zone_of(choose(wish(name, labels), *drivers(), other, kind=DYNAMIC)) == ("c" if joins else "a")


def test_doubling_up_for_want_of_volumes_draws_a_warning():
    choice = choose(wish("data-henley-1"), *NODES, *stock("a"), placed("data-henley-0", "a"))
    assert zone_of(choice) == "a"
    assert 'shares zone "a" with another member' in choice.note


ZONES = st.sampled_from(["ab", "abc", "abcd", "abcde"])
SETS = st.sampled_from(["db", "web", "kafka", "my-etcd"])


@given(ZONES, SETS, st.dictionaries(st.integers(0, 12), st.sampled_from("abcdef")), st.integers(0, 12))
def test_a_new_member_never_doubles_up_while_a_zone_is_empty(zones, name, existing, ordinal):
    existing.pop(ordinal, None)
    others = [placed(f"data-{name}-{i}", zone) for i, zone in existing.items()]
    chosen = zone_of(choose(wish(f"data-{name}-{ordinal}"), *drivers(zones), *others, kind=DYNAMIC))
    assert chosen in (set(zones) - set(existing.values()) or set(zones))


@given(ZONES, SETS, st.sampled_from([0, 1, 100]))
def test_an_undisturbed_set_follows_kubernetes_hash(zones, name, first):
    made = []
    for ordinal in range(first, first + 8):
        new = f"data-{name}-{ordinal}"
        made.append(choose(wish(new), *drivers(zones), *made, kind=DYNAMIC).claim)
        assert [made[-1]["metadata"]["annotations"][ZONE_ANNOTATION]] == choose_zones(new, zones)


@given(ZONES, SETS, st.data())
def test_members_that_cannot_see_each_other_do_not_collide(zones, name, data):
    """Member 0 is off its hash, as after a change of zones, and the pool has no volume to spare."""
    home = data.draw(st.sampled_from(zones))
    objects = [*(node(zone, zone) for zone in zones), *stock(zones.replace(home, "")), placed(f"data-{name}-0", home)]
    made = []
    for ordinal in data.draw(st.permutations(range(1, len(zones)))):
        seen = [other for other in made if data.draw(st.booleans())]
        made.append(choose(wish(f"data-{name}-{ordinal}"), *objects, *seen).claim)
    assert Counter(entry["spec"]["selector"]["matchLabels"][ZONE] for entry in made) == Counter(zones.replace(home, ""))
