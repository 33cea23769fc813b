"""The policy's keys for predicting the scheduler."""

from typing import NamedTuple

from webhook.model.paths import Obj
from webhook.policy import schema

KEYS = ("hardPodAffinityWeight", "scheduling")


class SchedulingPolicy(NamedTuple):
    hard_pod_affinity_weight: int = 1
    warn_at_admission: bool = False


def parse(raw: Obj) -> SchedulingPolicy:
    section = schema.section(raw.get("scheduling"), "scheduling", ("warnAtAdmission",))
    return SchedulingPolicy(
        hard_pod_affinity_weight=schema.integer(raw.get("hardPodAffinityWeight"), "hardPodAffinityWeight", 1, 0, 100),
        warn_at_admission=schema.boolean(section.get("warnAtAdmission"), "scheduling.warnAtAdmission"),
    )
