"""What is said of a workload at admission, or in an Event, names nothing of another namespace."""

import pytest

from tests.support.explaining import (
    apart,
    beside,
    daemon_set,
    deployed,
    nodes_in,
    port,
    priority_class,
    state_with,
    wants,
)
from tests.support.objects import deployment, namespace, repels
from webhook.forecast import Forecast
from webhook.model.labels import HOSTNAME
from webhook.policy import Policy
from webhook.rules.rule import IN_CHECK

EVERYWHERE = {"namespaceSelector": {}}


def theirs(name="secret-app", kind=deployment, **spec):
    return deployed(kind(name, namespace="secret-team", **spec), "n1")


CASES = {
    "room": (deployment(**wants(cpu="4")), theirs(**wants(cpu="6"))),
    "a host port": (deployment(**port(80)), theirs(**port(80))),
    "its anti-affinity": (deployment(**apart("db", **EVERYWHERE)), theirs("db")),
    "theirs": (deployment(), theirs(affinity=repels("web", HOSTNAME, **EVERYWHERE))),
    "a partner elsewhere": (deployment(**beside("db")), theirs("db")),
    "victims": (deployment(priorityClassName="high", **wants(cpu="4")), theirs(**wants(cpu="6"))),
    "an add-on": (deployment(**wants(**{"nvidia.com/gpu": "1"})), theirs("nvidia-device-plugin", daemon_set)),
}


@pytest.mark.parametrize(("workload", "objects"), CASES.values(), ids=CASES)
def test_names_become_counts(workload, objects):
    def said(hides):
        state = state_with([*nodes_in("a"), namespace("secret-team"), priority_class("high", 9), *objects])
        state.hides_other_namespaces = hides
        return [problem for _, _, problem in Forecast(state, [workload], Policy(), "default").problems(IN_CHECK)]

    assert "secret" in repr(said(False))
    assert len(said(True)) == len(said(False))
    assert "secret" not in repr(said(True))
