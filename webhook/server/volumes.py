"""Admission of a PersistentVolume: its labels become node affinity."""

from webhook import engine
from webhook.model.kinds import VOLUME
from webhook.model.paths import Obj, dig, dotted
from webhook.policy import Policy
from webhook.server.review import Request
from webhook.server.verdict import Verdict, diff
from webhook.volumes import affinity

FEATURE = "volume-affinity"


def admit_volume(request: Request, policy: Policy) -> Verdict:
    volume = request.object
    if fault := _mistyped(volume):
        return Verdict(refusal=fault, feature=FEATURE)
    if request.old is not None:
        return Verdict(patch=diff(volume, affinity.on_update(volume, request.old)), feature=FEATURE)
    plan = affinity.on_create(volume, beta_keys=policy.volumes.beta_keys)
    context = engine.Context(actor=request.actor)
    findings = engine.judge((("volume-topology-conflict", problem) for problem in plan.conflicts), policy, context)
    return Verdict(findings, diff(volume, plan.volume), plan.notes, feature=FEATURE)


def _mistyped(volume: Obj) -> str:
    """Invalid values are left for the API server to refuse. Wrong types it never sends."""
    for _, problem in engine.problems(volume, VOLUME, Policy()):
        if problem.mistyped:
            return f"{dotted(problem.path)}: {problem.message}"
    for path in (("metadata",), ("metadata", "labels"), ("metadata", "annotations")):
        if not isinstance(dig(volume, *path), dict | None):
            return f"{dotted(path)}: must be a mapping"
    if not all(isinstance(value, str | None) for value in (dig(volume, "metadata", "labels") or {}).values()):
        return "metadata.labels: every value must be a string"
    return ""
