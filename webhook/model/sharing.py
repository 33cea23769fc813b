"""Lets objects share their equal parts, so that a process which watches them holds each part once."""

from typing import Any

import msgspec

from webhook.model.paths import Obj

_encode = msgspec.json.Encoder().encode
_REMEMBERED = 8192  # the objects of one workload come close together, in a list and in a watch
_DEEPEST = 8  # a custom resource may nest without end
_UNIQUE = frozenset({"uid", "startTime"})


class SharedParts:
    """Remembers the parts of the objects that it saw lately.

    Below its metadata, spec and status, an object that has been through it must never be changed in place.
    """

    def __init__(self) -> None:
        self._seen: dict[bytes | str, Any] = {}

    def share(self, obj: Obj) -> None:
        """Replaces each value in the object's metadata, spec and status by an equal one that another object has."""
        if len(self._seen) > _REMEMBERED:
            self._seen.clear()
        for section in obj.values():
            if type(section) is dict:
                self._share_items(section, _DEEPEST)

    def _share_items(self, holder: Any, depth: int) -> None:
        seen = self._seen
        for key, value in holder.items() if type(holder) is dict else enumerate(holder):
            if type(value) is str:
                if key not in _UNIQUE:
                    holder[key] = seen.setdefault(value, value)
            elif type(value) in (dict, list):
                shared = holder[key] = seen.setdefault(_encode(value), value)
                if shared is value and depth:  # it is new as a whole, and its parts may not be
                    self._share_items(value, depth - 1)
