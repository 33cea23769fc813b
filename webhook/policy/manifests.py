"""The policy's keys for what is checked: which kinds, and which files."""

from typing import NamedTuple

from webhook.model.custom_resources import CUSTOM
from webhook.model.kinds import BUILTIN, KindTable
from webhook.model.paths import Obj

KEYS: tuple[str, ...] = ()
_KINDS = {**BUILTIN, **CUSTOM}


class ManifestPolicy(NamedTuple):
    kinds: KindTable = _KINDS


def parse(raw: Obj) -> ManifestPolicy:
    return ManifestPolicy()
