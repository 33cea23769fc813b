"""Which labels decide an exemption, when the watch and the API server differ."""

import json
import time
from types import SimpleNamespace

import pytest

from tests.support.objects import expr, namespace, pod, repels, required, review, term
from webhook.kube.client import ApiError
from webhook.model.cluster import Cluster
from webhook.model.kinds import POD
from webhook.model.labels import BETA_ZONE, ZONE
from webhook.policy import parse_policy
from webhook.server import namespaces, validation
from webhook.server.review import parse

POLICY = parse_policy({"exemptions": [{"namespaceSelector": term(expr("guarded", "DoesNotExist")), "reason": "x"}]})
DENIED, WARNED = pod(affinity=repels("web", ZONE, namespaceSelector={})), pod(nodeSelector={BETA_ZONE: "a"})
TOO_LARGE = pod(affinity=required(*[{}] * 60_000))
EXEMPT, GUARDED, UNKNOWN = {}, {"guarded": "yes"}, None


def decide(obj, watched, stored, *, current=True):
    """Returns the verdict, and how often the API server was asked."""
    cluster, reads = Cluster(), []
    if watched is not UNKNOWN:
        cluster.put("Namespace", namespace("default", watched))

    def get(path, **_):
        reads.append(path)
        if stored is UNKNOWN:
            raise ApiError("refused", 403)
        return namespace("default", stored)

    state = SimpleNamespace(cluster=cluster, api=SimpleNamespace(get=get), current=lambda _: current)
    request = parse(json.dumps(review(obj)).encode(), time.monotonic() + 10, whole=False)
    verdict = namespaces.judge_with_labels(
        lambda: validation.validate(request, POD, POLICY, None), request, POLICY, state
    )
    return verdict, len(reads)


CASES = {
    "the watch has not seen the label go": (DENIED, GUARDED, EXEMPT, ["exempt"], 1),
    "the watch has not seen the label come": (DENIED, EXEMPT, GUARDED, ["error"], 1),
    "the watch has not seen the Namespace": (DENIED, UNKNOWN, EXEMPT, ["exempt"], 1),
    "the read fails, and the watch stands in": (DENIED, EXEMPT, UNKNOWN, ["exempt"], 1),
    "neither knows the Namespace": (DENIED, UNKNOWN, UNKNOWN, ["error"], 1),
    "a warning is left to the watch": (WARNED, EXEMPT, EXEMPT, ["exempt"], 0),
    "a warning in a Namespace that is new": (WARNED, UNKNOWN, EXEMPT, ["exempt"], 1),
    "a sound pod needs no labels": (pod(), UNKNOWN, EXEMPT, [], 0),
}


@pytest.mark.parametrize(("obj", "watched", "stored", "severities", "reads"), CASES.values(), ids=CASES)
def test_which_labels_decide(obj, watched, stored, severities, reads):
    verdict, read = decide(obj, watched, stored)
    assert ([finding.severity for finding in verdict.findings], read) == (severities, reads)
    says_why = any("could not read the Namespace" in finding.remedy for finding in verdict.findings)
    assert says_why == (watched is stored is UNKNOWN)


def test_a_broken_watch_decides_not_even_a_warning():
    verdict, _ = decide(WARNED, EXEMPT, GUARDED, current=False)
    assert [finding.severity for finding in verdict.findings] == ["warning"]


def test_what_is_too_large_to_check_is_refused_only_where_no_label_exempts_it():
    assert decide(TOO_LARGE, GUARDED, EXEMPT)[0].allowed
    assert not decide(TOO_LARGE, EXEMPT, GUARDED)[0].allowed
