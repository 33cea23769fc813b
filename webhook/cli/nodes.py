"""Node manifests that stand for nodes which do not exist yet."""

from webhook.errors import BerthError
from webhook.manifests import reader
from webhook.model.kinds import group_kind
from webhook.model.paths import dig, dotted, printable, text
from webhook.render.entries import Manifest
from webhook.scheduling.errors import Refused
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode, described_by


def read_models(path: str) -> list[NewNode]:
    """Reads the file of `--with`."""
    models: dict[str, NewNode] = {}
    for entry in reader.read([path]):
        if not isinstance(entry, reader.Document):
            raise BerthError(str(entry) if isinstance(entry, reader.Unreadable) else f"{path}: a document has no kind")
        manifest = Manifest.of(entry)
        if group_kind(manifest.obj) != ("", "Node"):
            raise _error(manifest, ("kind",), "is not a Node, and --with takes nothing else")
        if (model := new_node(manifest)).pool in models:
            raise _error(manifest, ("metadata", "name"), "is there twice")
        models[model.pool] = model
    if not models:
        raise BerthError(printable(f"{path} holds no Node"))
    return list(models.values())


def new_node(manifest: Manifest) -> NewNode:
    if not text(dig(manifest.obj, "metadata", "name")):
        raise _error(manifest, ("metadata",), "has no name")
    try:
        return described_by(manifest.obj)
    except Refused as fault:
        raise _error(manifest, fault.path, f"cannot be used: {dotted(fault.path)} {fault.message}") from None


def _error(manifest: Manifest, path: tuple[str | int, ...], why: str) -> BerthError:
    file, line = manifest.locate(path)[:2]
    return BerthError(printable(f"{file}:{line}: {manifest.title} {why}"))
