"""Reads a kustomization, whose keys kustomize takes in any case."""

import os
from typing import Any

from webhook.manifests.boundary import KUSTOMIZATION_FILES
from webhook.model.paths import mapping
from webhook.render.located import LocatedValue


class KustomizationFields:
    """The fields of a kustomization, or of an entry in one, by their names in lower case.

    Any source after the first has what Flux or Argo CD adds: a list is extended, and anything else is replaced.
    """

    def __init__(self, folder: str, *sources: LocatedValue) -> None:
        self.folder = folder
        self.keys: dict[str, list[LocatedValue]] = {}
        for source in sources:
            for key in mapping(source.value):
                self.keys.setdefault(key.lower(), []).append(source.child(key))

    def field(self, key: str) -> LocatedValue | None:
        return self.keys[key][-1] if key in self.keys else None

    def get(self, key: str) -> Any:
        return self.keys[key][-1].value if key in self.keys else None

    def items(self, *keys: str) -> list[LocatedValue]:
        return [item for key in keys for located in self.keys.get(key, ()) for item in located.items()]

    def data_files(self) -> list[tuple[str, LocatedValue]]:
        """Returns each key that a generator takes from a file, with the name of that file."""
        parts = [(entry, *entry.text().rpartition("=")) for entry in self.items("files")]
        return [(key or os.path.basename(name), entry._replace(value=name)) for entry, key, _, name in parts]

    def env_files(self) -> list[LocatedValue]:
        return self.items("envs") + self.keys.get("env", [])


def kustomization_file(folder: str) -> str:
    return next(filter(os.path.isfile, (os.path.join(folder, name) for name in KUSTOMIZATION_FILES)), "")
