"""A bound on the work that one request can ask for: while the rules run, the worker answers nobody else."""

import msgspec

from webhook.model.kinds import Kind
from webhook.model.labels import LEGACY_AFFINITY
from webhook.model.paths import Obj
from webhook.model.sites import parts_at

MAX_VALUES = 50_000  # one term for each of 5,000 nodes is 15,000
REFUSAL = f"the object's placement holds more than {MAX_VALUES:,} values, which is too many to check"


def too_large(obj: Obj, kind: Kind) -> bool:
    values = 0
    for location in kind.locations:
        paths = [location.path + keys for keys in location.fields.values()]
        paths.append((*location.path[:-1], "metadata", "annotations", LEGACY_AFFINITY))
        values += len(parts_at(obj, location.path))
        values += sum(msgspec.json.encode(part.value).count(b",") for path in paths for part in parts_at(obj, path))
    return values > MAX_VALUES
