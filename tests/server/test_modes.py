"""What the policy's `mode` and `volumes.patch` let the webhook change and refuse."""

import json

import pytest

from tests.support.objects import expr, patched, review, term
from tests.support.storage import ebs_volume
from webhook.model.labels import BETA_ZONE, ZONE
from webhook.server import metrics
from webhook.server.app import create_app
from webhook.server.service import Service
from webhook.server.settings import Settings

DISK = ebs_volume(labels={ZONE: "a"})
STORED = ebs_volume(labels={ZONE: "a"}, terms=[term(expr(ZONE, "In", "a"))])
CONTRADICTORY = ebs_volume(labels={ZONE: "a", BETA_ZONE: "b"})
MISTYPED = ebs_volume(labels={ZONE: 1})

# Whether a new volume is patched, a contradictory one admitted, and a mistyped one admitted.
POLICIES = {
    "{}": (True, False, False),
    "mode: warning": (True, True, True),
    "mode: audit": (False, True, True),
    "{mode: audit, volumes: {patch: true}}": (True, True, True),
    "volumes: {patch: false}": (False, False, True),
}


def mutating(tmp_path, policy):
    (tmp_path / "policy.yaml").write_text(policy)
    client = create_app(Service(Settings(policy=str(tmp_path / "policy.yaml")))).test_client()
    return lambda obj, **request: client.post("/mutate", json=review(obj, **request)).json["response"]


@pytest.mark.parametrize(("policy", "expected"), POLICIES.items())
def test_what_is_patched_and_refused(tmp_path, policy, expected):
    mutate = mutating(tmp_path, policy)
    assert ("patch" in mutate(DISK), mutate(CONTRADICTORY)["allowed"], mutate(MISTYPED)["allowed"]) == expected
    assert patched(DISK, mutate(DISK, old=STORED)) == STORED


def test_audit_logs_and_counts_the_patch_that_it_withholds(tmp_path, capfd):
    counter = metrics.DECISIONS.labels("volume-affinity", "audited")
    before = counter.collect()[0].samples[0].value
    assert mutating(tmp_path, "mode: audit")(DISK) == {"uid": "uid-1", "allowed": True}
    event = json.loads(capfd.readouterr().err.splitlines()[-1])
    assert (event["outcome"], event["would"], counter.collect()[0].samples[0].value) == ("audited", "patch", before + 1)
