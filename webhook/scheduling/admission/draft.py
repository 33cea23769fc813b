"""Holds a pod on its way through admission."""

from dataclasses import dataclass, field

from webhook.model.owners import Owner
from webhook.model.paths import Obj, Path, sequence
from webhook.model.selectors import Labels, Requirement
from webhook.scheduling.admission.mutations import Mutations
from webhook.scheduling.errors import Uncertainty


@dataclass
class Draft:
    """Holds the pod that admission plugins change. A plugin may set keys of `spec`, but must copy anything deeper.

    The path of a Refused starts at the spec. Every other path starts at the workload.
    """

    namespace: str
    labels: Labels
    spec: Obj
    path: Path  # of the spec
    owner: Owner | None
    stored: bool = False  # it has been admitted before
    added_selector: list[tuple[Path, Requirement]] = field(default_factory=list)
    annotations: Obj = field(default_factory=dict)
    observed: Mutations | None = None  # how its running pods differ from their template, if it has any
    sources: dict[Path, str] = field(default_factory=dict)
    resizes: list[str] = field(default_factory=list)
    uncertainties: list[Uncertainty] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def tolerate(self, *tolerations: Obj) -> None:
        self.spec = {**self.spec, "tolerations": [*sequence(self.spec.get("tolerations")), *tolerations]}

    def select(self, selector: Labels, source: str) -> None:
        """Adds to the nodeSelector the keys that it lacks."""
        written = self.spec.get("nodeSelector") or {}
        if isinstance(written, dict) and (added := {key: selector[key] for key in selector if key not in written}):
            self.spec = {**self.spec, "nodeSelector": written | added}
            self.sources |= {(*self.path, "nodeSelector", key): source for key in added}
