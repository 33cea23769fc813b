"""A volume with thousands of terms or labels takes quicker paths through the webhook, and must get the same answers."""

import json

import pytest

from tests.support.objects import expr, patched, review, term
from tests.support.storage import ebs_volume as volume
from webhook.model.labels import BETA_ZONE, HOSTNAME, ZONE
from webhook.server import bulk
from webhook.server.service import Service
from webhook.server.settings import Settings


def by_host(*beside):
    return volume(labels={ZONE: "a"}, terms=[term(expr(HOSTNAME, "In", f"n{i}"), *beside) for i in range(1000)])


def mutate(made, **request):
    _, reply = Service(Settings()).answer("mutate", json.dumps(review(made, **request)).encode(), "")
    return json.loads(reply)["response"]


def test_every_term_gets_the_zone_and_gets_it_again():
    made, stored = by_host(), by_host(expr(ZONE, "In", "a"))
    assert patched(made, mutate(made)) == stored
    assert patched(made, mutate(made, old=stored)) == stored


@pytest.mark.parametrize("last", [7, {"matchExpressions": {}}, term(expr(HOSTNAME, "In", 7))])
def test_a_mistyped_term_is_named(last):
    made = by_host()
    made["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].append(last)
    assert "nodeSelectorTerms[1000]" in mutate(made)["status"]["message"]


MANY_LABELS = {f"example.com/{i}": "a b" for i in range(2000)}  # the API server judges their syntax


def test_a_label_is_added_among_thousands():
    made = volume(labels={**MANY_LABELS, BETA_ZONE: "a"})
    assert patched(made, mutate(made))["metadata"]["labels"] == {**MANY_LABELS, BETA_ZONE: "a", ZONE: "a"}


def test_a_mistyped_label_is_named():
    made = volume(labels={**MANY_LABELS, "empty": None, "last": 7})
    assert mutate(made)["status"]["message"].startswith("metadata.labels.last: must be a string")


def test_it_is_refused_rather_than_stored_unpatched_when_time_runs_out(monkeypatch):
    monkeypatch.setattr(bulk, "in_background", lambda *_: None)
    assert "busy" in mutate(by_host())["status"]["message"]
    assert "busy" in mutate(by_host(), old=by_host(expr(ZONE, "In", "a")))["status"]["message"]
