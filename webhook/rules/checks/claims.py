"""Finds a new claim that nothing can give a volume."""

from collections.abc import Iterator

from webhook.model.findings import WARNING, Problem
from webhook.model.paths import printable, show
from webhook.rules.rule import AT_ADMISSION, ObjectInCluster, Rule

_KIND = "StorageClass"


def _class_is_missing(subject: ObjectInCluster) -> Iterator[Problem]:
    from difflib import get_close_matches

    from webhook.model.storage import class_of

    state, name = subject.state, class_of(subject.obj) or ""
    if (_KIND, name) not in state.known_missing or state.storage.offers(name):
        return
    names = [storage_class["metadata"]["name"] for storage_class in state.objects(_KIND)]
    others = " or ".join(get_close_matches(name, names, 1, 0.8) or names[:3])
    remedy = f"Delete the claim and create it with {others}, or create that class." if names else "Create that class."
    message = f"StorageClass {show(name)} does not exist and no free volume has it, so the claim stays Pending"
    yield Problem(("spec", "storageClassName"), message, name, printable(remedy))


STORAGE_CLASS_MISSING = Rule(
    "storage-class-missing",
    WARNING,
    "At admission: a new PersistentVolumeClaim names a StorageClass that does not exist, and no free volume has that "
    "class. `berth check` reports it as `unschedulable`, on the workload that mounts the claim.",
    "Name a class that exists, or create this one.",
    order=264,
    stages=(AT_ADMISSION,),
    in_cluster=_class_is_missing,
    types=frozenset({("", "PersistentVolumeClaim")}),
)
