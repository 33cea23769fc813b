"""Lets objects share their equal parts, so that a process which watches them holds each part once."""

import sys
from typing import Any

import msgspec

from webhook.model.paths import Obj

_encode = msgspec.json.Encoder().encode
_NEW_PARTS = 8192  # at least so many wait for an equal; the objects of one workload come close together in a list
_DEEPEST = 8  # a custom resource may nest without end
_UNIQUE = frozenset({"name", "uid", "startTime"})
_OWN_REFERENCES = 2  # the table's, and the argument of `getrefcount`


class SharedParts:
    """Remembers the parts that it saw lately, and those that several objects hold.

    So a pod that replaces another shares with its siblings, however long ago they came. Below its metadata, spec and
    status, an object that has been through it must never be changed in place.
    """

    def __init__(self) -> None:
        self._by_hash: dict[int, Any] = {}
        self._most = _NEW_PARTS

    def share(self, obj: Obj) -> None:
        """Replaces each value in the object's metadata, spec and status by an equal one that another object has."""
        if len(self._by_hash) > self._most:
            self._forget_unshared()
        for section in obj.values():
            if type(section) is dict:
                self._share_items(section, _DEEPEST)

    def _share_items(self, holder: Any, depth: int) -> None:
        for key, value in holder.items() if type(holder) is dict else enumerate(holder):
            is_text = type(value) is str
            if (is_text and key not in _UNIQUE) or type(value) in (dict, list):
                # JSON tells 1 from true, which Python takes to be equal.
                known = self._by_hash.setdefault(hash(value if is_text else _encode(value)), value)
                if known is not value and known == value:
                    holder[key] = known
                elif depth and not is_text:  # it is new as a whole, and its parts may not be
                    self._share_items(value, depth - 1)

    def _forget_unshared(self) -> None:
        """The monitor's watches are threads, so the table may change meanwhile."""
        parts = self._by_hash
        for key in list(parts):
            if sys.getrefcount(parts.get(key)) - _OWN_REFERENCES < 2:
                parts.pop(key, None)
        self._most = len(parts) + max(_NEW_PARTS, len(parts) // 2)
