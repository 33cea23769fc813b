import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.support.objects import claim, node, pod, volume
from tests.support.process import berth
from tests.support.storage import EBS, EKS_AUTO, csi, csinode, limits_config_map, mounts, storage_class, watched
from webhook.errors import BerthError
from webhook.forecast import state_of
from webhook.limits_file import entries_of
from webhook.model.labels import BETA_INSTANCE_TYPE, INSTANCE_TYPE
from webhook.policy import Policy
from webhook.scheduling.state.attachments import in_use
from webhook.volumes import limit_table
from webhook.volumes.csinode import capped, counts, stored_limit
from webhook.volumes.limits import Limits, parse_environment

GCE, AZURE, OTHER = "pd.csi.storage.gke.io", "disk.csi.azure.com", "disk.example.com"
FORMATS = Path(__file__).parents[1] / "formats"
CONFIG_MAP = yaml.safe_load((FORMATS / "volume-limits.yaml").read_text())
LIMITS = Limits(entries_of(CONFIG_MAP))


def machine(kind, name="n1", **labels):
    return node(name, labels={INSTANCE_TYPE: kind, **labels})


@pytest.mark.parametrize(
    ("limits", "driver", "own", "host", "expected"),
    [
        (LIMITS, EBS, 26, machine("t3.large"), (12, "ConfigMap")),
        (LIMITS, EBS, 26, node("n1", labels={BETA_INSTANCE_TYPE: "t3.large"}), (12, "ConfigMap")),
        (LIMITS, EBS, 26, machine("t3a.large"), (25, "ConfigMap")),
        (LIMITS, EBS, 26, None, (25, "ConfigMap")),
        (LIMITS, EBS, 8, machine("t3.large"), (8, "driver")),
        (LIMITS, EBS, 0, machine("t3.large"), (0, "driver")),
        (LIMITS, EBS, None, machine("t3.large"), (12, "ConfigMap")),
        (LIMITS, GCE, 15, machine("e2-small"), (0, "ConfigMap")),
        (LIMITS._replace(environment=20), EBS, 26, machine("t3.large"), (20, "KUBE_MAX_PD_VOLS")),
        (LIMITS._replace(environment=40), EBS, 26, machine("t3.large"), (26, "driver")),
        (LIMITS._replace(environment=20), OTHER, None, machine("t3.large"), None),
        (Limits(), EBS, 100, machine("m5.large"), (100, "driver")),
        (Limits(), EBS, None, machine("m5.large"), (26, "table")),
        (LIMITS._replace(environment=20), EKS_AUTO, 26, machine("t3.large"), (20, "KUBE_MAX_PD_VOLS")),
        (Limits(), EKS_AUTO, None, machine("m5.large"), (26, "table")),
        (Limits(), EBS, None, node("n1"), None),
    ],
)
def test_precedence(limits, driver, own, host, expected):
    assert limits.resolve(driver, own, host) == expected


TABLE = {
    EBS: "t2.micro 38, i3.large 38, i3.metal 30, m5.large 26, m5.metal 30, m7g.large 26, zz9.large 26, m7i.large 31, "
    "m7i-flex.16xlarge 47, c8g.24xlarge 63, r7a.32xlarge 87, u7i-12tb.224xlarge 127, c7i.metal-24xl 38, "
    "c7i.metal-48xl 78, m8azn.12xlarge 63, hpc7a.96xlarge 26, p4d.24xlarge 27, p5.48xlarge 63, d3.8xlarge 2, "
    "g5.48xlarge 8, inf1.24xlarge 10, mac2.metal 9, m5d.large 25, i3en.24xlarge 18, c7gd.12xlarge 24, "
    "c8id.metal-48xl 63, m8idn.metal-96xl 77, mac-m3ultra.metal 9",
    GCE: "e2-micro 15, e2-standard-2 127, c3-standard-192-metal 15, c3-standard-4 127, c4-standard-2 7, "
    "c4-highmem-16 31, c4-standard-192 127, c4d-standard-2 3, c4a-standard-72-lssd 63, n4-standard-8 15, "
    "n4-custom-16-32768 31, x4-megamem-960-metal 39, a4x-highgpu-1g 63, a4x-highgpu-4g 127, a4x-maxgpu-4g-metal 31",
    AZURE: "Standard_D2s_v3 4, STANDARD_E8DS_V5 16, Standard_E64-16s_v4 32, Standard_D4as_v6 8, Standard_D4ds_v6 12, "
    "Standard_E20s_v6 48, Standard_D2as_v7 10, Standard_DS2_v2 8, Standard_DS11_v2 8, Standard_D14_v2 64, "
    "Standard_F4s_v2 8, Standard_B12ms 16, Standard_B2s 4, Standard_D2ads_v6 4, "
    "Standard_D16plds_v6 48, Standard_B2ats_v2 4, Standard_A2m_v2 4, Standard_NC4as_T4_v3 8, "
    "Standard_NC24ads_A100_v4 8, Standard_NC6s_v3 12, Standard_NV6ads_A10_v5 4",
}


@pytest.mark.parametrize("driver", TABLE)
def test_the_table(driver):
    expected = {kind: int(limit) for kind, limit in map(str.split, TABLE[driver].split(","))}
    assert {kind: Limits().resolve(driver, None, machine(kind)).disks for kind in expected} == expected
    assert limit_table.TABLES[driver].sources


def test_an_azure_size_that_is_not_known_has_no_figure():
    for size in ("Standard_New", "Standard_D3s_v5", "Standard_D2s_v9", "Standard_NC36ds_xl_RTXPRO6000BSE_v6"):
        assert Limits().resolve(AZURE, None, machine(size)) is None


def test_gkes_override_label():
    for kind, value, limit in (("n2-standard-2", "40", 40), ("n2-standard-2", "128", 127), ("e2-small", "40", 15)):
        assert Limits().resolve(GCE, None, machine(kind, **{limit_table.GCE_OVERRIDE_LABEL: value})).disks == limit


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("driver: x", "must be a list"),
        ("- [", "not valid YAML"),
        ("- {driver: x}", r"\[0\].count: is required"),
        ("- {count: 1}", r"\[0\].driver: is required"),
        ("- {driver: '*', count: 1}", "is not a CSI driver's name"),
        ("- {driver: x, count: -1}", "must be a whole number"),
        ("- {driver: x, count: true}", "must be a whole number"),
        ("- {driver: x, count: 2147483648}", "must be a whole number"),
        ("- {driver: x, count: 1, count: 2}", "appears twice"),
        ("- {driver: x, count: 1, instancetype: y}", "did you mean instanceType"),
        ("- {driver: x, count: 1, instanceType: }", "instanceType: is required"),
        (None, "no text under the key limits.yaml"),
    ],
)
def test_a_malformed_config_map(text, message):
    with pytest.raises(BerthError, match=f"kube-system/berth-volume-limits: .*{message}"):
        entries_of(limits_config_map(text))


def test_no_limits():
    assert entries_of(None) == entries_of(limits_config_map("# none\n")) == ()
    assert parse_environment("") is None
    for value in ("0", "-1", "many", "1.5"):
        with pytest.raises(BerthError, match="KUBE_MAX_PD_VOLS must be a positive whole number"):
            parse_environment(value)


def test_a_stored_csinode_says_where_its_count_came_from():
    stored = yaml.safe_load((FORMATS / "capped-csinode.yaml").read_text())
    assert capped(csinode("n1", {EBS: 26}), None, machine("t3.large"), LIMITS)["metadata"] == stored["metadata"]
    assert stored_limit(stored, EBS, 12) == (12, "ConfigMap")
    assert stored_limit(stored, EBS, 26) == (26, "driver")  # it registered again while berth was down


COUNTS = st.dictionaries(st.sampled_from([EBS, GCE, OTHER]), st.none() | st.integers(0, 40))


@given(COUNTS, COUNTS, st.none() | st.integers(1, 40), st.booleans())
def test_a_count_is_never_above_the_drivers_and_berth_never_causes_a_refusal(first, second, environment, mutable):
    host, later = machine("t3.large"), Limits(environment=environment)
    stored = capped(csinode("n1", first), None, host, LIMITS)
    updated = capped(csinode("n1", second), stored, host, later, lambda _: mutable)
    for driver, own in second.items():
        after = counts(updated)[driver]
        assert own is None or after <= own
        if driver in first and own == first[driver] and not mutable:
            assert after == counts(stored)[driver]
    assert capped(stored, stored, host, later) == stored


def cap(count):
    return Limits(environment=count)


# Each count that the driver reports, with the limits then; whether the count is known to be mutable; what is stored.
REPORTS = {
    "no limit": ([(Limits(), 26), (Limits(), 19), (Limits(), 26), (Limits(), 30)], False, [26, 19, 26, 30]),
    "a limit": ([(cap(25), 26), (cap(25), 19), (cap(25), 26), (cap(25), 30)], False, [25, 19, 25, 25]),
    "a changed limit must wait": ([(cap(25), 26), (cap(7), 26), (Limits(), 26)], False, [25, 25, 25]),
    "a changed limit applies": ([(cap(25), 26), (cap(7), 26), (Limits(), 26)], True, [25, 7, 26]),
    "a new limit must wait": ([(Limits(), 26), (cap(7), 26)], False, [26, 26]),
    "a new limit applies": ([(Limits(), 26), (cap(7), 26)], True, [26, 7]),
}


@pytest.mark.parametrize(("reports", "mutable", "expected"), REPORTS.values(), ids=REPORTS)
def test_a_count_follows_the_driver(reports, mutable, expected):
    stored, seen = None, []
    for limits, own in reports:
        stored = capped(csinode("n1", {EBS: own}), stored, machine("m5.large"), limits, lambda _: mutable)
        seen.append(counts(stored)[EBS])
    assert seen == expected


def test_a_cap_that_is_sent_back_is_not_taken_for_the_drivers_count():
    stored = capped(csinode("n1", {EBS: 26}), None, None, cap(25))
    assert capped(stored, stored, None, cap(30), lambda _: True) == stored


@pytest.mark.parametrize(
    "drivers", [None, "x", [None, 3], [{"name": EBS, "allocatable": {"count": -1}}], [{"name": []}]]
)
def test_what_the_api_server_will_refuse_is_left_as_it_is(drivers):
    broken = {"metadata": {"name": "n1"}, "spec": {"drivers": drivers}}
    assert capped(broken, None, machine("t3.large"), LIMITS) == broken


def attachment(name, node_name):
    spec = {"attacher": EBS, "nodeName": node_name, "source": {"persistentVolumeName": name}}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": name}, "spec": spec}


def test_disks_in_use():
    in_tree = {"awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1"}}
    cluster = watched(
        *(volume(f"v{i}", source=csi(f"vol-{i}")) for i in range(1, 5)),
        *(claim(f"c{i}", volumeName=f"v{i}") for i in range(1, 5)),
        storage_class("gp2", "kubernetes.io/aws-ebs"),
        claim("unbound", storageClassName="gp2"),
        claim("b-scratch", storageClassName="gp2"),
        claim("classless"),
        pod("a", nodeName="n1", volumes=[*mounts("c1", "unbound", "classless", "missing"), {"name": "x", **in_tree}]),
        pod("b", nodeName="n1", volumes=[*mounts("c1"), {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]),
        pod("inline", nodeName="n2", volumes=[{"name": "x", "csi": {"driver": EBS}}]),
        {**pod("done", nodeName="n2", volumes=mounts("c2")), "status": {"phase": "Succeeded"}},
        pod("waiting", volumes=mounts("c3")),
        attachment("v1", "n1"),
        attachment("v4", "n1"),
    )
    assert [in_use(state_of(cluster, Policy()), name) for name in ("n1", "n2")] == [{EBS: 4}, {}]


def snapshot(tmp_path, *objects):
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all(objects))
    return tmp_path / "cluster.yaml"


@pytest.mark.slow
def test_the_command(tmp_path):
    path = snapshot(
        tmp_path,
        CONFIG_MAP,
        *(machine(kind, name) for name, kind in {"n1": "t3.large", "n2": "m5.large", "n3": "m5.large"}.items()),
        yaml.safe_load((FORMATS / "capped-csinode.yaml").read_text()),
        csinode("n2", {EBS: 26, OTHER: None}),
        volume("v", source=csi("vol-1")),
        claim("c", volumeName="v"),
        pod(nodeName="n1", volumes=mounts("c")),
    )
    done = berth("limits", "--cluster", path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "NODE  TYPE      DRIVER            LIMIT  SOURCE     USED  PENDING",
        "n1    t3.large  ebs.csi.aws.com   12     ConfigMap  1     -",
        "n2    m5.large  disk.example.com  -      -          0     -",
        "n2    m5.large  ebs.csi.aws.com   26     driver     0     25 from ConfigMap",
        "n3    m5.large  -                 -      -          0     -",
    ]
    rows = json.loads(berth("limits", "--cluster", path, "--format=json", env={"KUBE_MAX_PD_VOLS": "3"}).stdout)
    first = {"node": "n1", "instanceType": "t3.large", "driver": EBS, "limit": 12, "source": "ConfigMap", "used": 1}
    assert rows["limits"][0] == {**first, "pending": {"limit": 3, "source": "KUBE_MAX_PD_VOLS"}}


def test_the_command_on_a_malformed_config_map_and_with_no_pods(tmp_path):
    done = berth("limits", "--cluster", snapshot(tmp_path, limits_config_map("- 3"), csinode("n1", {EBS: 26})))
    assert done.returncode == 2
    assert "limits.yaml[0]: must be a mapping" in done.stderr
    assert done.stdout.splitlines()[1].split() == ["n1", "-", EBS, "26", "driver", "-", "-"]
