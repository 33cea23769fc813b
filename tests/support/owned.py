"""A Deployment as a real cluster stores it: with its ReplicaSet, and pods that admission has changed."""

import copy

from tests.support.explaining import deployed, state_with
from webhook.forecast import Forecast
from webhook.policy import Policy


def admitted(workload, *hosts, **changes):
    """`changes` replace fields of each pod's spec."""
    workload = {**workload, "metadata": {**workload["metadata"], "uid": "1"}}
    _, *pods = deployed(workload, *hosts)
    for pod in pods:
        pod["spec"] |= copy.deepcopy(changes)
    if workload["kind"] != "Deployment":
        return [workload, *pods]
    name = workload["metadata"]["name"]
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "controller": True}
    metadata = {**workload["metadata"], "name": f"{name}-abc12", "ownerReferences": [owner]}
    return [workload, {**workload, "kind": "ReplicaSet", "metadata": metadata}, *pods]


def the_one_stuck(objects):
    (stuck,) = Forecast(state_with(objects), [], Policy(), "default").stuck(None)
    return stuck


def words_of(found):
    return " ".join(text for reason in found.reasons for text in (reason.message, *reason.details))
