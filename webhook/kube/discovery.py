"""Asks an API server which kinds it serves. Every user may ask, so this tells an absent kind from a forbidden one."""

from contextlib import suppress
from functools import cached_property

from webhook.kube.client import Api, ApiError
from webhook.model.paths import Obj, dig, sequence, text


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._resources: dict[str, list[Obj]] = {}

    def find(self, group: str, plural: str) -> tuple[str, bool]:
        """Returns the kind's apiVersion, which is empty if it is not served, and whether it is namespaced."""
        # Not every kind of a group is served in its preferred version.
        for version in self._versions.get(group, ()):
            if version not in self._resources:
                self._resources[version] = sequence(self._api.get(f"/apis/{version}").get("resources"))
            for resource in self._resources[version]:
                if resource.get("name") == plural:
                    return version, bool(resource.get("namespaced"))
        return "", False

    def api_versions(self) -> set[str]:
        """Returns the API versions of the groups that a cluster may add, each also as group/version/Kind, for Helm."""
        found: set[str] = set()
        with suppress(ApiError):
            found.update(version for group, versions in self._versions.items() if "." in group for version in versions)
        for version in sorted(found):
            with suppress(ApiError):  # as Helm does, since the server of an aggregated API is often down
                resources = sequence(self._api.get(f"/apis/{version}", timeout=5).get("resources"))
                found.update(f"{version}/{dig(resource, 'kind')}" for resource in resources)
        return found

    @cached_property
    def _versions(self) -> dict[str, list[str]]:
        return {group["name"]: _preferred_first(group) for group in sequence(self._api.get("/apis").get("groups"))}


def _preferred_first(group: Obj) -> list[str]:
    listed = [group.get("preferredVersion"), *sequence(group.get("versions"))]
    return list(dict.fromkeys(text(dig(version, "groupVersion")) for version in listed if version))
