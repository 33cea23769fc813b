"""What the answer of a what-if command rests on."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.model.snapshot_age import SnapshotAge, age_notes


class Basis(NamedTuple):
    files: Sequence[str]  # as given with -f
    applied: Sequence[str]  # the objects in them
    policy_file: str | None
    version: str  # of Kubernetes, if the user chose one
    caveats: Sequence[str]  # what the cluster or the manifests do not show
    age: SnapshotAge | None
    is_live: bool

    @property
    def notes(self) -> list[str]:
        return [*self.caveats, *age_notes(self.age)]
