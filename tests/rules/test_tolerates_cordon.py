"""`tolerates-cordon`. tests/e2e/test_cel.py shows that the API server sends what it finds."""

import pytest

from tests.support.checking import findings, like_web, resource
from tests.support.holding import with_metadata
from tests.support.objects import deployment, pod, pod_spec
from tests.support.operators import owned
from webhook.model.labels import CORDON_TAINT

ALL = [{"operator": "Exists"}]
AGENT = like_web(deployment(tolerations=ALL), "DaemonSet")
TOLERATIONS = {
    "every taint": (ALL[0], True),
    "every NoSchedule": ({"operator": "Exists", "effect": "NoSchedule"}, True),
    "by its key": ({"key": CORDON_TAINT, "operator": "Exists"}, True),
    "equal to no value": ({"key": CORDON_TAINT, "effect": "NoSchedule"}, True),
    "equal to a value": ({"key": CORDON_TAINT, "value": "true"}, False),
    "every NoExecute": ({"operator": "Exists", "effect": "NoExecute"}, False),
    "another key": ({"key": "gpu", "operator": "Exists"}, False),
}
OBJECTS = {
    "a Pod": (pod(tolerations=ALL), True),
    "a custom resource": (resource("monitoring.coreos.com", "Alertmanager", "spec.tolerations", ALL), True),
    "a DaemonSet": (AGENT, False),
    "another group's": ({**AGENT, "apiVersion": "apps.kruise.io/v1alpha1"}, False),
    "a DaemonSet's pod": (owned(pod(tolerations=ALL), "DaemonSet/agent"), False),
    "a static pod": (owned(pod(tolerations=ALL), "v1/Node/n1"), False),
    "a mirror pod": (with_metadata(pod(tolerations=ALL), annotations={"kubernetes.io/config.mirror": "1"}), False),
    "a Beat on every node": (
        resource("beat.k8s.elastic.co", "Beat", "spec.daemonSet.podTemplate.spec", pod_spec(tolerations=ALL)),
        False,
    ),
    "a collector on every node": (
        resource("opentelemetry.io", "OpenTelemetryCollector", "spec", {"mode": "daemonset", "tolerations": ALL}),
        False,
    ),
    "an unknown kind, which may make a DaemonSet": (resource("example.com", "Agent", "spec.tolerations", ALL), False),
}


@pytest.mark.parametrize(("toleration", "warns"), TOLERATIONS.values(), ids=TOLERATIONS)
def test_tolerations(toleration, warns):
    found = findings(deployment(tolerations=[{"key": "a"}, toleration, toleration]))
    expected = ("tolerates-cordon", "warning", "spec.template.spec.tolerations[1]")
    assert [(finding.rule, finding.severity, finding.field) for finding in found] == [expected] * warns


@pytest.mark.parametrize(("obj", "warns"), OBJECTS.values(), ids=OBJECTS)
def test_only_pods_that_should_leave_a_node_count(obj, warns):
    assert [finding.rule for finding in findings(obj)] == ["tolerates-cordon"] * warns
