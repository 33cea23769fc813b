"""Every cloud's errors, through its real SDK."""

import pytest
from werkzeug import Response

from tests.support.clouds import Compute, Ec2, OpenStack, ResourceManager
from tests.support.vcenter import Vcenter
from webhook.clouds.base import Answer

# The server, where its disk is, and the id of a disk that it lacks.
CLOUDS = {
    "aws": (Ec2, "us-east-1b", "vol-0123456789abcdef0"),
    "gce": (Compute, "us-central1-a", "projects/shop/zones/us-central1-a/disks/gone"),
    "azure": (ResourceManager, "1", "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/gone"),
    "openstack": (OpenStack, "nova", "11111111-1111-4111-8111-111111111111"),
    "vsphere": (Vcenter, "in-a", "[in-a] kubevols/gone.vmdk"),
}


@pytest.fixture(params=CLOUDS)
def cloud(request, start, finder):
    kind, place, missing = CLOUDS[request.param]
    server = start(kind)
    server.disk, server.missing, server.find = server.add(place), missing, finder(server)
    assert server.calls == []  # start-up asks nothing
    return server


def test_lasting_failures_are_not_retried(cloud):
    assert cloud.find(cloud.missing).kind == "not-found"
    cloud.always = cloud.error("forbidden")
    assert cloud.find(cloud.disk).kind == "forbidden"
    assert len(cloud.calls) == 2


@pytest.mark.slow
def test_passing_failures_are_retried_by_berth_alone(cloud):
    for kind in ("throttled", "unavailable"):
        cloud.calls.clear()
        cloud.always = cloud.error(kind)
        assert cloud.find(cloud.disk).kind == kind
        assert len(cloud.calls) == 5
    cloud.always, cloud.script = None, [cloud.error("throttled"), cloud.error("unavailable")]
    assert isinstance(cloud.find(cloud.disk), Answer)


@pytest.mark.slow
def test_an_outage_at_the_first_sign_in_leaves_nothing_behind(cloud):
    cloud.down = 503
    assert cloud.find(cloud.disk, attempts=1).kind == "unavailable"
    cloud.down = None
    assert isinstance(cloud.find(cloud.disk), Answer)


def test_silence_nonsense_and_a_closed_port(cloud):
    cloud.script = [Response("<html>a proxy's page", content_type="text/html")]
    assert cloud.find(cloud.disk).kind == "error"
    cloud.gate.clear()
    assert cloud.find(cloud.disk, seconds=0.3).kind == "silent"
    cloud.__exit__()
    assert cloud.find(cloud.disk).kind == "unavailable"


def test_a_malformed_id_never_reaches_the_cloud(cloud):
    for disk in ("../../other", "a b", "vol-1?x=1", "x/y\n", "[]", "/subscriptions/s/resourceGroups/../providers"):
        assert cloud.find(disk).kind == "malformed"
    assert cloud.calls == []


def cut_short():
    return Response(iter([b"{"]), headers={"Content-Length": "100"}, content_type="application/json")


# What a load balancer or a proxy before the cloud's API answers, in none of the cloud's own forms.
PASSING = {
    "a page for a 502": (lambda: Response("<!DOCTYPE html>", 502, content_type="text/html"), "unavailable"),
    "a page for a 500": (lambda: Response("upstream connect error", 500), "unavailable"),
    "text that claims to be JSON": (lambda: Response("down", 503, content_type="application/json"), "unavailable"),
    "a bare 429": (lambda: Response("", 429), "throttled"),
    "a body that is cut short": (cut_short, "unavailable"),
}


def test_failures_on_the_way_to_the_cloud_are_passing(cloud):
    kinds = {}
    for name, (response, _) in PASSING.items():
        cloud.script = [response(), response()]  # httplib2 may try twice by itself
        kinds[name] = cloud.find(cloud.disk, attempts=1).kind
    expected = {name: kind for name, (_, kind) in PASSING.items()}
    if cloud.provider == "vsphere":  # pyVmomi parses a 200 or a 500 as SOAP, and does not say which it was
        expected |= dict.fromkeys(("a page for a 500", "a body that is cut short"), "error")
    assert kinds == expected


def test_a_404_in_no_form_of_the_clouds_says_nothing_of_the_disk(cloud):
    cloud.always = Response("<html>no such page", 404, content_type="text/html")
    assert cloud.find(cloud.disk).kind == "error"
