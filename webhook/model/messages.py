"""Cuts a controller's message down to the part that cannot hold a secret. A webhook's denial may quote anything."""

import re
from typing import Any

_SAFE = re.compile(
    r"(exceeded|failed) quota: [\w.,:=/ -]*"
    r"|(maximum|minimum) \S+ usage per \w+ is [\w.,/ -]*"
    r"|no PriorityClass with name \S+ was found"
    r"|insufficient quota to match these scopes: [\w\[\]{} .-]*"
    r"|pod node label selector (labels )?conflicts? with its [a-z ]*"
    r'|(RuntimeClass|serviceaccount) "[\w.-]+" not found'
    r'|violates PodSecurity "[\w.:]+"'
    r'|admission webhook "[\w.-]+" denied the request'
    r'|failed calling webhook "[\w.-]+"'
    r"|ValidatingAdmissionPolicy '[\w.-]+' with binding '[\w.-]+' denied request"
    r"|unable to validate against any security context constraint"
    r"|^0/[0-9]+ nodes are available: .*?(?=\. (no new claims|preemption:)|$)"
    r"|^running \w+ plugin \"\w+\""
)
_LONGEST = 400


def without_secrets(message: Any) -> str:
    """Returns the part that Kubernetes itself words, or an empty string."""
    found = _SAFE.search(message[: 10 * _LONGEST]) if isinstance(message, str) else None
    return found[0][:_LONGEST] if found else ""
