"""Let the pods of one workload share their equal parts, so that a server which watches them holds each part once."""

from typing import Any

import msgspec

from webhook.model.paths import Obj, mapping

_encode = msgspec.json.Encoder().encode
_REMEMBERED = 4096  # pods of one workload come close together, in a list and in a watch
_UNIQUE = frozenset({"name", "uid", "startTime"})


class SharedParts:
    """Remembers the parts of the pods that it saw lately.

    A pod that has been through it must never be changed in place.
    """

    def __init__(self) -> None:
        self._seen: dict[bytes, Any] = {}

    def share(self, pod: Obj) -> None:
        """Replaces each field of a pod's metadata, spec and status by an equal value that another pod has."""
        if len(self._seen) > _REMEMBERED:
            self._seen.clear()
        for section in ("metadata", "spec", "status"):
            fields = mapping(pod.get(section))
            for key, value in fields.items():
                if key not in _UNIQUE:
                    fields[key] = self._seen.setdefault(_encode(value), value)
