"""Whether a volume suits a claim: `model/storage.py` against the real binder."""

import pytest

from tests.support.objects import claim, expr, volume
from tests.support.process import until
from tests.support.storage import QUICK_BINDER
from webhook.model.annotations import BETA_CLASS
from webhook.model.cluster import claim_ref, key_of
from webhook.model.storage import ClaimSpec, VolumeSpec, class_of, is_available

OURS, EMPTY, NONE = {"storageClassName": "ours"}, {"storageClassName": ""}, {}
BOTH_MODES = {"accessModes": ["ReadWriteOnce", "ReadOnlyMany"]}
RESERVED = {"claimRef": {}}  # the claim's name is filled in
FAST = {"selector": {"matchExpressions": [expr("tier", "In", "fast")]}}

# What the volume says, what the claim says, and whether they bind. `annotation` is the beta annotation for the class.
ROWS = {
    "same-class": (OURS, OURS, True),
    "other-class": (OURS, {"storageClassName": "other"}, False),
    "annotation-over-field": (OURS, {"storageClassName": "other", "annotation": "ours"}, True),
    "claims-empty-annotation-hides-its-field": (OURS, {**OURS, "annotation": ""}, False),
    "claims-empty-annotation-means-no-class": (NONE, {**OURS, "annotation": ""}, True),
    "volumes-empty-annotation-hides-its-field": ({**OURS, "annotation": ""}, OURS, False),
    "volumes-empty-annotation-means-no-class": ({**OURS, "annotation": ""}, EMPTY, True),
    "no-class-takes-the-empty-class": (EMPTY, NONE, True),
    "the-empty-class-takes-no-class": (NONE, EMPTY, True),
    "no-class-takes-no-named-class": (OURS, NONE, False),
    "block-for-a-filesystem": ({"volumeMode": "Block"}, {}, False),
    "block-for-a-block": ({"volumeMode": "Block"}, {"volumeMode": "Block"}, True),
    "more-access-modes": (BOTH_MODES, {}, True),
    "fewer-access-modes": ({}, BOTH_MODES, False),
    "too-small": ({"capacity": {"storage": "1G"}}, {}, False),
    "attributes-class": ({"volumeAttributesClassName": "gold"}, {}, False),
    "selected": ({"tier": "fast"}, FAST, True),
    "not-selected": ({"tier": "slow"}, FAST, False),
    "reserved": (RESERVED, {}, True),
    "reserved-and-not-selected": (RESERVED, FAST, True),
    "reserved-and-of-another-class": ({**RESERVED, **OURS}, EMPTY, True),
    "reserved-and-too-small": ({**RESERVED, "capacity": {"storage": "1G"}}, {}, False),
    "reserved-and-a-block": ({**RESERVED, "volumeMode": "Block"}, {}, False),
    "reserved-with-fewer-access-modes": (RESERVED, BOTH_MODES, False),
    "reserved-for-another": ({"claimRef": {"name": "another"}}, {}, False),
    "released": ({"claimRef": {"uid": "of-an-earlier-claim"}}, {}, False),
}


def pair(name):
    """The claim selects on the row's name, so that it can take no other row's volume."""
    offered, wanted = (dict(side) for side in ROWS[name][:2])
    annotations = [side.pop("annotation", None) for side in (offered, wanted)]
    if "claimRef" in offered:
        offered["claimRef"] = {"namespace": "default", "name": name, **offered["claimRef"]}
    wanted["selector"] = {**wanted.get("selector", {}), "matchLabels": {"row": name}}
    made = volume(name, labels={"row": name, "tier": offered.pop("tier", "")}, **offered), claim(name, **wanted)
    for obj, annotation in zip(made, annotations, strict=True):
        if annotation is not None:
            obj["metadata"]["annotations"] = {BETA_CLASS: annotation}
    return made


@pytest.fixture(scope="module")
def outcomes(plane):
    """By row: the volume before there was a claim, the claim as stored, and whether the binder bound it."""
    plane.start_controllers("persistentvolume-binder-controller", flags=QUICK_BINDER)

    def by_name(kind):
        return {obj["metadata"]["name"]: obj for obj in plane.list("v1", kind)}

    def volumes_seen():
        found = by_name("PersistentVolume")
        return all(entry["status"]["phase"] != "Pending" for entry in found.values()) and found

    def claims_decided():
        bound = {
            name for name, entry in by_name("PersistentVolumeClaim").items() if entry["status"]["phase"] == "Bound"
        }
        refused = {event["involvedObject"]["name"] for event in plane.list("v1", "Event")}
        return bound | refused >= ROWS.keys() and bound

    for name in ROWS:
        plane.create(pair(name)[0])
    volumes = until(volumes_seen, "the binder to see the volumes")
    claims = {name: plane.create(pair(name)[1]) for name in ROWS}
    until(claims_decided, "the binder to try each claim")
    # It may have tried a claim before it saw its own change to the volume. One more claim shows another round.
    last = plane.create(claim("last", volumeName="last"))
    plane.create(volume("last"))
    until(lambda: plane.get(last)["status"]["phase"] == "Bound", "another round")
    bound = claims_decided()
    return {name: (volumes[name], claims[name], name in bound) for name in ROWS}


@pytest.mark.parametrize("name", ROWS)
def test_the_model_agrees_with_the_binder(outcomes, name):
    offered, wanted, bound = outcomes[name]
    wish, spec = ClaimSpec.of(wanted), VolumeSpec.of_volume(offered)
    if claim_ref(offered) == key_of(wanted) and "uid" not in offered["spec"]["claimRef"]:
        suits = wish.met_by(spec, offered, reserved=True)
    else:
        same_class = (class_of(offered) or "") == (class_of(wanted) or "")
        suits = is_available(offered) and same_class and wish.met_by(spec, offered)
    assert suits == bound == ROWS[name][2]


def test_a_volume_whose_claim_is_gone_is_released(outcomes):
    assert outcomes["released"][0]["status"]["phase"] == "Released"
