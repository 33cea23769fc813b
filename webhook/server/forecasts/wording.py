"""Shortens a forecast's warning for kubectl, which prints each on one line."""

from webhook.model.findings import WARNING, RuleFinding
from webhook.model.paths import Path, dotted

LONGEST = 256  # the API server may cut a warning that is longer
_PUNCTUATION = len("[] : . ")
_SHORTEST_MESSAGE = 80
_SHORTER = {
    " on these nodes, even if they were empty but for DaemonSet and static pods": " even on drained nodes",
    " on these nodes, even if they were empty": " even on empty nodes",
    " runs now, and could not": " could not",
    "PodDisruptionBudget": "budget",
    "and accept that the pod is down while it moves": "if the pod may be down meanwhile",
}
_DETAIL_STARTS = ("; ", ", since ", ": it needs ")


def shortened(finding: RuleFinding) -> RuleFinding:
    """Gives up the start of the field's path first, and then the details after the cause. A fix is never cut."""

    def excess() -> int:
        return _PUNCTUATION + len(finding.rule + finding.field + finding.message + finding.remedy) - LONGEST

    if finding.severity != WARNING:  # a denial has all the room that it needs
        return finding
    if excess() > 0:
        finding = finding._replace(field=dotted(_end_of(finding.path)))
    for long, short in _SHORTER.items() if excess() > 0 else ():
        finding = finding._replace(
            message=finding.message.replace(long, short), remedy=finding.remedy.replace(long, short)
        )
    while excess() > 0 and (start := max(map(finding.message.rfind, _DETAIL_STARTS))) > 0:
        finding = finding._replace(message=finding.message[:start])
    if (room := max(_SHORTEST_MESSAGE, len(finding.message) - excess())) < len(finding.message):
        finding = finding._replace(message=finding.message[: room - 2].rpartition(" ")[0].rstrip(",:") + "..")
    return finding


def _end_of(path: Path) -> Path:
    """Returns the part that still says what the field is about, such as `podAntiAffinity` or `requests.cpu`."""
    cut = next((i for i, step in enumerate(path) if str(step).startswith("requiredDuringScheduling")), None)
    if cut:
        return path[cut - 1 : cut]
    return path[-3:] if len(path) > 1 and isinstance(path[-2], int) else path[-2:]
