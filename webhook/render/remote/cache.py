"""The folder that `berth fetch` fills and every other command only reads."""

import json
import os
import re
from collections.abc import Callable
from hashlib import sha256

from platformdirs import user_cache_dir

from webhook.manifests.boundary import Boundary, is_inside, require_no_way_out
from webhook.render.remote import CACHE_LAYOUT
from webhook.render.remote.addresses import Address

FILE_NAME = "file.yaml"  # what a downloaded file is called in its entry

# Fills the cache's entry of the first address that can be had. Each address comes with the path of its entry.
Download = Callable[[list[tuple[Address, str]]], None]


def cache_folder(cache_dir: str | None) -> str:
    """Returns the real path of the folder that holds the entries. With no `cache_dir`, it is in the user's cache."""
    if cache_dir is None:
        return os.path.realpath(os.path.join(user_cache_dir("berth", appauthor=False), CACHE_LAYOUT))
    require_no_way_out(folder := os.path.join(cache_dir, CACHE_LAYOUT), "the cache")
    return os.path.realpath(folder)


class Cache:
    """An entry is a folder, named after its address, that holds an unpacked chart, a Git tree or one file.

    Only the entries that a render asks for become readable, so a link cannot reach what another job has fetched.
    """

    def __init__(self, cache_dir: str | None, boundary: Boundary, download: Download | None) -> None:
        self.folder, self._boundary, self._download = cache_folder(cache_dir), boundary, download
        self._addresses: dict[str, Address] = {}  # of the entries that were found

    def find(self, *addresses: Address) -> tuple[int, str]:
        """Returns the index of the first address that is in the cache, with its entry, which is empty for a miss."""
        entries = list(map(self._entry, addresses))
        if self._download and not addresses[0].has_variable:
            self._download(list(zip(addresses, entries, strict=True)))
        for index, entry in enumerate(entries):
            if os.path.isdir(entry) and os.path.realpath(entry) == entry:
                self._addresses[entry] = addresses[index]
                self._boundary.add(entry)
                return index, entry
        return 0, ""

    def entry_of(self, path: str) -> str:
        """Returns the entry that holds a path, or nothing for a path outside the cache."""
        if not is_inside(path, self.folder):
            return ""
        return os.path.join(self.folder, path[len(self.folder) + 1 :].partition(os.sep)[0])

    def with_addresses(self, text: str) -> str:
        """Replaces each entry's path in a message by its address, which means more to a reader."""
        if self.folder not in text:
            return text
        entry = re.compile(re.escape(self.folder + os.sep) + r"[\w-]+")
        return entry.sub(lambda found: str(self._addresses.get(found[0], found[0])), text)

    def _entry(self, address: Address) -> str:
        words = re.findall(r"[A-Za-z0-9-]+", address.name or str(address._replace(version="")))
        digest = sha256(json.dumps(address).encode()).hexdigest()[:32]
        return os.path.join(self.folder, f"{address.kind}-{'-'.join(words[-2:])[:40]}-{digest}")
