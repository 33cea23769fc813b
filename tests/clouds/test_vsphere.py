import hashlib
import ssl

import pytest

from tests.support.vcenter import TAGS, Vcenter

UUID = "5f1c2a3b-0000-4000-8000-0123456789ab"


@pytest.fixture
def vc(start):
    return start(Vcenter)


@pytest.mark.slow
def test_a_disk_is_in_the_zones_whose_hosts_all_mount_it(vc, finder):
    find = finder(vc)
    for datastore, zones in {"in-a": ("a",), "shared": ("a", "b"), "in-c": ("c",)}.items():
        assert find(vc.add(datastore)).topology == (zones, ("east",))
    assert vc.pages == 3 * 3
    local = find(vc.add("local"))
    assert local.topology == ((), ())
    assert "has no zone" in local.note
    assert vc.sessions == 0


def required(answer):
    return {key.removeprefix("topology.csi.vmware.com/"): values for key, _, values in answer.driver_requires}


@pytest.mark.slow
def test_topology_categories_give_the_drivers_own_keys(vc, finder):
    find = finder(vc, vc.config(labels='topology-categories = "k8s-region, k8s-zone"'))
    answer = find(vc.add("in-a"))
    assert (answer.topology, required(answer)) == ((("a",), ("east",)), {"k8s-region": ("east",), "k8s-zone": ("a",)})
    # To the driver, the cluster's tag replaces that of its host c1, which does not mount this datastore.
    assert required(find(vc.add("shared")))["k8s-zone"] == ("a",)
    assert "has no zone" in find(vc.add("in-c")).note


def test_categories_of_any_name_take_in_no_host_that_lacks_the_datastore(vc, finder, monkeypatch):
    monkeypatch.setitem(TAGS, "room", {"north": ["a1", "a2"], "south": ["b1", "c1"]})
    monkeypatch.setitem(TAGS, "rack", {"r1": ["a1", "b1"], "r2": ["a2", "c1"]})
    answer = finder(vc, vc.config(labels="topology-categories = room,rack"))(vc.add("shared"))
    assert (answer.topology, required(answer)) == (((), ()), {"room": ("north",), "rack": ("r1", "r2")})


def test_what_could_not_be_searched_proves_nothing(vc, finder):
    find, vc.inaccessible = finder(vc), {"in-a"}
    assert find(UUID, attempts=1).kind == "unavailable"
    vc.first_class[UUID] = "in-c"
    assert find(UUID).topology.zones == ("c",)
    vc.script = [vc.error("host-down")]
    assert find(UUID, attempts=1).kind == "unavailable"


def test_every_id_form(vc, finder):
    vc.add("in-a")
    find = finder(vc)
    for path in ("[cluster/in-a] kubevols/data.vmdk", "[in-a] kubevols/data", "[in-a]kubevols/data.vmdk"):
        assert find(path).topology.zones == ("a",)
    assert find("[unknown] kubevols/data.vmdk").kind == find(UUID).kind == "not-found"
    vc.first_class[UUID] = "in-c"  # made by hand, and not yet known to the CSI driver
    assert find(UUID).topology.zones == ("c",)
    vc.registered[UUID] = "shared"
    assert find(UUID).topology.zones == ("a", "b")
    assert find(f"file:{UUID}") is None


def test_nothing_is_asked_without_zone_categories(vc, finder):
    assert finder(vc, vc.config().partition("[Labels]")[0])(vc.add("in-a")) is None


def test_mistakes_in_the_config(vc, finder):
    disk = vc.add("in-a")
    assert finder(vc, vc.config().replace("se#cret", "wrong"))(disk).kind == "forbidden"
    assert 'no tag category "zones"' in finder(vc, vc.config().replace("k8s-zone", "zones"))(disk).detail
    assert finder(vc, vc.config().replace('"dc"', '"other"'))(disk).kind == "not-found"


def test_the_old_layout_with_credentials_in_the_environment(vc, finder, monkeypatch):
    monkeypatch.setenv("VSPHERE_USER", "SHOP\\berth")
    monkeypatch.setenv("VSPHERE_PASSWORD", "se#cret")
    config = f"[Global]\nserver=127.0.0.1\nport={vc.port}\ninsecure-flag=1\n[Labels]\nzone=k8s-zone\nregion=k8s-region"
    assert finder(vc, config)(vc.add("in-a")).topology.zones == ("a",)


def test_the_certificate_is_checked(vc, finder):
    disk = vc.add("in-a")
    digest = hashlib.sha1(ssl.PEM_cert_to_DER_cert((vc.dir / "tls.crt").read_text())).digest().hex(":")
    assert "CERTIFICATE_VERIFY_FAILED" in finder(vc, vc.config(""))(disk).detail
    assert "thumbprint" in finder(vc, vc.config(f"thumbprint = {'0' * 40}"))(disk).detail.lower()
    assert vc.calls == []
    assert finder(vc, vc.config(f"thumbprint = {digest}"))(disk).topology.zones == ("a",)
