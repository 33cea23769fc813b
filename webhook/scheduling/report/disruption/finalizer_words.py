"""Explains why a finalizer holds a drain, and what could be done."""

from collections.abc import Iterator

from webhook.model.paths import dig, listed, printable, show
from webhook.scheduling.framework.edits import Cost, Edit, changed
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.scenarios.drain import HELD, PodOutcome

FINALIZER = "finalizer"
_PATH = ("metadata", "finalizers")


def finalizer_reason(drained: PodOutcome) -> Reason:
    names = listed(list(map(show, drained.finalizers)))
    if drained.outcome == HELD:
        since = dig(drained.pod.obj, "metadata", "deletionTimestamp")
        message = f"it was due to be gone at {since}, and finalizer {names} still keeps it, so kubectl waits"
    else:
        message = f"kubectl waits until finalizer {names} is removed from it, and it is not known whether it will be"
    detail = (
        "See that the finalizer's controller runs. kubectl's --skip-wait-for-delete-timeout passes over such a pod."
    )
    return Reason(FINALIZER, _PATH, printable(message), details=(detail,))


def finalizer_fixes(drained: PodOutcome) -> Iterator[Fix]:
    """Yields a fix that removes the finalizers, but only of a pod that is stuck.

    Any other is probably doing its job.
    """
    if drained.outcome == HELD:
        pod, names = drained.pod, listed(list(map(show, drained.finalizers)))
        kept = [name for name in dig(pod.obj, *_PATH) if name not in drained.finalizers]
        says = f"if its controller is gone, remove finalizer {names} from Pod {show(pod.name)}, which skips its cleanup"
        edit = Edit(Cost.DISRUPT, says, apply=lambda state: state.delete_pod(pod))
        yield Fix((edit,), pod.obj, changed(pod.obj, _PATH, kept))
