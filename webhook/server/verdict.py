"""AdmissionReview out: what was decided, and how it reads in kubectl."""

import base64
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import jsonpatch
import msgspec

from webhook.model.findings import ERROR, WARNING, RuleFinding
from webhook.model.paths import Obj, printable
from webhook.policy import Policy

WARNINGS_KEPT = 500  # by each rule, of bulky placement: far more than can be shown
_DENIALS_SHOWN = 20
_WARNING_BUDGET = 3800  # past 4,096 characters in all, the API server cuts and drops warnings in silence
_WAIVERS = {
    "existing": " (admitted: it was there before this update)",
    "controller": " (admitted: a controller's child; fix its owner)",
}


class Verdict(NamedTuple):
    findings: Sequence[RuleFinding] = ()
    patch: Sequence[Obj] = ()
    notes: Sequence[str] = ()  # warnings that belong to no rule
    refusal: str = ""  # a denial that belongs to no rule
    feature: str = ""  # who patched, noted or refused: a fixed word, for metrics and the log
    withheld: str = ""  # what the feature would have done if the policy let it: "patch", "deny" or "warn"

    @property
    def allowed(self) -> bool:
        return not self.refusal and not any(finding.severity == ERROR for finding in self.findings)


ALLOW = Verdict()


def unchecked(why: str, *, deny: bool) -> Verdict:
    """For an object that the rules could not be run on. A denial is an answer, which failing open cannot undo."""
    return Verdict(refusal=why, feature="input") if deny else Verdict(notes=[f"not checked: {why}"], feature="input")


def withhold(verdict: Verdict) -> Verdict:
    """Drops a feature's patch, refusal and warnings from the answer, so that they are only logged and counted."""
    action = "deny" if verdict.refusal else "patch" if verdict.patch else "warn" if verdict.notes else ""
    return Verdict(verdict.findings, feature=verdict.feature, withheld=action)


def diff(before: Obj, after: Obj) -> list[Obj]:
    return [] if after is before else list(jsonpatch.make_patch(before, after))


def encode(verdict: Verdict, uid: str, version: str, policy: Policy | None = None) -> bytes:
    response: Obj = {"uid": uid, "allowed": True}
    if verdict is not ALLOW:
        if not verdict.allowed:
            if verdict.refusal and policy:  # a finding has the address in its remedy
                verdict = verdict._replace(refusal=policy.with_help(verdict.refusal))
            # Not "Invalid": with that reason kubectl may drop the message.
            response.update(allowed=False, status={"code": 403, "reason": "Forbidden", "message": _denial(verdict)})
        elif verdict.patch:
            patch = base64.b64encode(msgspec.json.encode(verdict.patch)).decode()
            response.update(patchType="JSONPatch", patch=patch)
        if warnings := _warnings(verdict):
            response["warnings"] = warnings
    return msgspec.json.encode({"apiVersion": version, "kind": "AdmissionReview", "response": response})


def _denial(verdict: Verdict) -> str:
    errors = [finding for finding in verdict.findings if finding.severity == ERROR]
    blocks = [printable(verdict.refusal)] if verdict.refusal else []
    blocks += [f"[{f.rule}] {f.field}: {f.message}\n  Fix: {f.remedy}" for f in errors[:_DENIALS_SHOWN]]
    if len(errors) > _DENIALS_SHOWN:
        blocks.append(f"and {len(errors) - _DENIALS_SHOWN} more; `berth check` lists them all")
    return "\n".join([f"{len(errors)} placement problems:", *blocks] if len(errors) > 1 else blocks)


def _warnings(verdict: Verdict) -> list[str]:
    warned = [finding for finding in verdict.findings if finding.severity == WARNING]
    total = len(verdict.notes) + len(warned)
    lines = chain(
        (f"berth: {note}" for note in verdict.notes),
        (f"[{f.rule}] {f.field}: {f.message}{_WAIVERS.get(f.waiver, '')}. {f.remedy}" for f in warned),
    )
    kept: list[str] = []
    room = _WARNING_BUDGET
    for line in lines:
        line = printable(
            line[: _WARNING_BUDGET + 1]
        )  # one control character, and the API server drops the whole warning
        if len(line) > room < 256:
            more = f"{'at least ' if total >= WARNINGS_KEPT else ''}{total - len(kept)} more warnings"
            return [*kept, f"berth: and {more}; `berth check` lists them all"]
        kept.append(line if len(line) <= room else line[: room - 3] + "...")
        room -= len(kept[-1])
    return kept
