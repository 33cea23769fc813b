"""Admission of a PersistentVolume: its labels, and its cloud's answer, become node affinity."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import msgspec

from webhook import engine
from webhook.clouds.base import Answer
from webhook.model.findings import ERROR, Problem
from webhook.model.paths import Obj, dig, dotted
from webhook.policy import Policy
from webhook.rules.checks.volume import TOPOLOGY_CONFLICT, wrong_type
from webhook.server import bulk
from webhook.server.nodes import NodeLabels
from webhook.server.review import Request
from webhook.server.verdict import Verdict, diff, withhold
from webhook.volumes import affinity, asking
from webhook.volumes.keys import STANDARD_KEYS
from webhook.volumes.topology import TERMS_PATH

if TYPE_CHECKING:
    from webhook.server.disks import Disks

FEATURE, LOOKUP = "volume-affinity", "cloud-lookup"
_ORDINARY_BYTES = 32 << 10  # of a review; a longer one may hold hundreds of terms
_SHARE = 0.8  # of the time that is left; the rest is for the answer
# A patch that is missed may be missed for good.
_BUSY = Verdict(refusal="berth is busy with other large objects; try again shortly", feature=FEATURE)

T = TypeVar("T")


class _WrittenRequirement(msgspec.Struct, gc=False):
    key: str
    operator: str
    values: list[str] | None = None


class _WrittenTerm(msgspec.Struct, rename="camel", gc=False):
    match_expressions: list[_WrittenRequirement] | None = None
    match_fields: list[_WrittenRequirement] | None = None


def admit_volume(
    request: Request, policy: Policy, disks: "Disks | None" = None, nodes: NodeLabels | None = None
) -> Verdict:
    verdict = _decided(request, policy, disks, nodes)
    if request.old is not None and not verdict.refusal:
        return verdict  # it repeats an earlier patch, without which the API server would refuse the update
    if not policy.volumes.patch:
        return withhold(verdict)
    if verdict.refusal and policy.mode != ERROR:
        return verdict._replace(refusal="", notes=[f"admitted unpatched: {verdict.refusal}"])
    return verdict


def _decided(request: Request, policy: Policy, disks: "Disks | None", nodes: NodeLabels | None) -> Verdict:
    volume = request.object
    if fault := _mistyped(volume):
        return Verdict(refusal=f"{dotted(fault.path)}: {fault.message}", feature=FEATURE)
    if request.old is not None:
        looked_up = disks is not None and disks.covers(volume)
        repeated = _in_time(request, partial(affinity.on_update, volume, request.old, looked_up=looked_up))
        return _BUSY if repeated is None else Verdict(patch=_patch(volume, repeated), feature=FEATURE)
    found = disks.locate(volume, request.deadline) if disks else None
    if not isinstance(found, str):
        return _created(request, policy, found, nodes)
    if not policy.volumes.admit_failed_lookups:
        return Verdict(refusal=found, feature=LOOKUP)
    verdict = _created(request, policy, None, nodes)
    return verdict._replace(notes=[f"admitted unchecked: {found}", *verdict.notes], feature=LOOKUP)


def _mistyped(volume: Obj) -> Problem | None:
    """Terms may be thousands, and are seldom mistyped. Where none is, the rule need not go through them."""
    with suppress(msgspec.ValidationError):
        msgspec.convert(dig(volume, *TERMS_PATH), list[_WrittenTerm])
        volume = {**volume, "spec": {}}
    return wrong_type(volume)


def _created(request: Request, policy: Policy, answer: Answer | None, nodes: NodeLabels | None) -> Verdict:
    volume = request.object
    make_plan = partial(
        affinity.on_create,
        volume,
        beta_keys=policy.volumes.beta_keys,
        cloud=answer.topology if answer else None,
        driver_requires=answer.driver_requires if answer else (),
        nodes=nodes.current() if nodes else (),
    )
    if (plan := _in_time(request, make_plan)) is None:
        return _BUSY
    if answer and answer.zoneless and (conflicts := asking.zoneless_conflicts(volume)):
        plan = affinity.VolumePatch(volume, conflicts, [])
    context = engine.Context(actor=request.actor)
    findings = engine.judge(((TOPOLOGY_CONFLICT.name, problem) for problem in plan.conflicts), policy, context)
    notes = [answer.note, *plan.notes] if answer and answer.note else plan.notes
    return Verdict(findings, _patch(volume, plan.volume), notes, feature=FEATURE)


def _in_time(request: Request, work: Callable[[], T]) -> T | None:
    """Work on a large volume goes to the second thread, so that other requests do not wait for it."""
    if request.length <= _ORDINARY_BYTES:
        return work()
    return bulk.in_background(work, (request.deadline - time.monotonic()) * _SHARE)


def _patch(before: Obj, after: Obj) -> list[Obj]:
    """The affinity goes as one value: comparing thousands of terms would cost more than all the rest."""
    operations = diff(_place_labels(before), _place_labels(after))
    if (written := dig(after, "spec", "nodeAffinity")) != dig(before, "spec", "nodeAffinity"):
        operations.append({"op": "add", "path": "/spec/nodeAffinity", "value": written})
    return operations


def _place_labels(volume: Obj) -> Obj:
    """The volume cut down to the labels that a patch may add. It may have thousands of others."""
    metadata = volume.get("metadata")
    if not isinstance(metadata, dict):
        return {}
    if not isinstance(found := metadata.get("labels"), dict):
        return {"metadata": {}}
    return {"metadata": {"labels": {key: found[key] for key in STANDARD_KEYS if key in found}}}
