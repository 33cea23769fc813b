"""Unpacks an archive from a stranger, so that nothing lands outside its folder or leads out of it."""

import os

from webhook.manifests.boundary import is_inside
from webhook.render import archives, limits
from webhook.render.errors import RenderError
from webhook.render.limits import TimeLimit


def unpack(archive: str, target: str, time_limit: TimeLimit, *, is_chart: bool) -> None:
    """A chart is compressed, and has everything in one folder. Raises RenderError and OSError.

    Links are made last, so that no file is written through one, and are kept only if they stay inside.
    """
    os.makedirs(target)
    links = {}
    for member, contents in archives.members(archive, limits.INPUT if is_chart else limits.DOWNLOAD, is_gzip=is_chart):
        time_limit.check("unpacking it")
        steps = member.name.split("/")
        if member.name.startswith("/") or ".." in steps or "\0" in member.name + member.linkname:
            raise RenderError("its archive has a path that leads out of it")
        path = os.path.normpath(os.path.join(target, *steps[is_chart:]))
        if member.issym():
            links[path] = member.linkname
        elif member.isfile() and path != target:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(contents)
    _make_links(links, target)


def _make_links(links: dict[str, str], target: str) -> None:
    made = []
    for path, destination in links.items():
        folder = os.path.dirname(path)
        if os.path.realpath(folder) == folder and not os.path.lexists(path) and not os.path.isabs(destination):
            os.makedirs(folder, exist_ok=True)
            os.symlink(destination, path)
            made.append(path)
    # Where one link leads depends on the others, so they are judged when all are there.
    for path in [path for path in made if not is_inside(os.path.realpath(path), target)]:
        os.unlink(path)
