"""List the custom resources that a live cluster serves, of the kinds that hold placement."""

from collections.abc import Callable, Iterable, Iterator

from webhook.kube.client import Api, ApiError
from webhook.model.kinds import Kind
from webhook.model.paths import Obj, dig, sequence, text

_NOT_FOUND = 404


def custom_objects(api: Api, kinds: Iterable[Kind], failed: Callable[[Kind, ApiError], None]) -> Iterator[Obj]:
    """A kind that is not installed has none. One that cannot be listed does not stop the others."""
    versions = {group["name"]: _versions(group) for group in sequence(api.get("/apis").get("groups"))}
    for kind in kinds:
        # Not every kind of a group is served in its preferred version.
        for version in versions.get(kind.group, ()):
            try:
                for page in api.pages(f"/apis/{version}/{kind.plural}"):
                    for item in sequence(page.get("items")):
                        yield {"apiVersion": version, "kind": kind.kind, **item}
            except ApiError as error:
                if error.status == _NOT_FOUND:
                    continue
                failed(kind, error)
            break


def _versions(group: Obj) -> list[str]:
    listed = [group.get("preferredVersion"), *sequence(group.get("versions"))]
    return list(dict.fromkeys(text(dig(version, "groupVersion")) for version in listed if version))
