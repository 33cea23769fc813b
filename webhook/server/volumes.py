"""Admission of a PersistentVolume: its labels, and its cloud's answer, become node affinity."""

from typing import TYPE_CHECKING

from webhook import engine
from webhook.clouds.base import Answer
from webhook.model.paths import dotted
from webhook.policy import Policy
from webhook.rules.volume import wrong_type
from webhook.server.review import Request
from webhook.server.verdict import Verdict, diff
from webhook.volumes import affinity, asking

if TYPE_CHECKING:
    from webhook.server.disks import Disks

FEATURE, LOOKUP = "volume-affinity", "cloud-lookup"


def admit_volume(request: Request, policy: Policy, disks: "Disks | None" = None) -> Verdict:
    volume = request.object
    if fault := wrong_type(volume):
        return Verdict(refusal=f"{dotted(fault.path)}: {fault.message}", feature=FEATURE)
    if request.old is not None:
        return Verdict(patch=diff(volume, affinity.on_update(volume, request.old)), feature=FEATURE)
    found = disks.locate(volume, request.deadline) if disks else None
    if not isinstance(found, str):
        return _created(request, policy, found)
    if not policy.volumes.admit_failed_lookups:
        return Verdict(refusal=found, feature=LOOKUP)
    verdict = _created(request, policy, None)
    return verdict._replace(notes=[f"admitted unchecked: {found}", *verdict.notes], feature=LOOKUP)


def _created(request: Request, policy: Policy, answer: Answer | None) -> Verdict:
    volume = request.object
    plan = affinity.on_create(volume, beta_keys=policy.volumes.beta_keys, cloud=answer.topology if answer else None)
    if answer and answer.zoneless and (conflicts := asking.zoneless_conflicts(volume)):
        plan = affinity.Plan(volume, [*plan.conflicts, *conflicts], plan.notes)
    context = engine.Context(actor=request.actor)
    findings = engine.judge((("volume-topology-conflict", problem) for problem in plan.conflicts), policy, context)
    notes = [answer.note, *plan.notes] if answer and answer.note else plan.notes
    return Verdict(findings, diff(volume, plan.volume), notes, feature=FEATURE)
