"""Decides which files may be read for the paths that a user has named.

berth runs on pull requests from strangers, in jobs that hold tokens. A link or a path in such a change must not make it
read, and then quote, a file that is no part of the repository.
"""

import os
from collections.abc import Iterator, Sequence

from webhook.errors import BerthError
from webhook.model.paths import printable

STDIN = "-"
CHART_FILE = "Chart.yaml"
KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_OUTSIDE = "it leads out of the repository"
_OUTSIDE_NAMED = "it leads out of the named paths, which are in no Git checkout"
_GIT_FOLDER = "it leads into .git, which may hold credentials"


class Boundary:
    """Holds the Git checkout of each named path, without its `.git`.

    A path that is in no checkout stands for itself: a folder for all that is in it, and a file for the folder that it
    lies in or is named from. The charts and kustomizations under the working folder then count too, so that an overlay
    can be named without its base.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        cwd = os.getcwd()
        checkouts = {path: checkout_of(cwd if path == STDIN else path) for path in paths}
        self._roots = set(filter(None, checkouts.values()))
        self._has_git = bool(self._roots)
        self._projects_under = ""
        for path in (path for path in paths if not checkouts[path]):
            real = os.path.realpath(path)
            self._roots.add(real)
            if self._has_git:
                continue
            if path == STDIN or not (os.path.isfile(path) or os.path.isdir(path)):  # a release may come through a pipe
                self._roots.add(checkout_of(cwd) or cwd)
                continue
            if is_inside(real, cwd) and cwd != os.sep:
                self._projects_under = cwd
            if os.path.isfile(real):
                folder, top = os.path.dirname(real), self._projects_under if is_inside(real, cwd) else ""
                self._roots.add(_project_above(folder, top or os.sep) or top or folder)
        self._roots.discard(os.sep)

    def add(self, folder: str) -> None:
        """Lets a folder of berth's own be read, such as an entry of the cache."""
        self._roots.add(folder)

    def refusal(self, real: str) -> str:
        """Says why the file or folder at a real, absolute path may not be read. Returns nothing if it may."""
        inside = next((folder for folder in ancestors(real) if folder in self._roots), "")
        if not inside and self._projects_under and is_inside(real, self._projects_under):
            inside = _project_above(real, self._projects_under)
        if not inside:
            return _OUTSIDE if self._has_git else _OUTSIDE_NAMED
        return _GIT_FOLDER if ".git" in real.removeprefix(inside).lower().split(os.sep) else ""


def require_no_way_out(path: str, what: str) -> None:
    """Raises BerthError if a path that is spelt as part of the repository leads out of it through a link.

    This is for a file that a flag names, such as the policy, which a pull request can replace with a link.
    """
    cwd, real, spelt = os.getcwd(), os.path.realpath(path), os.path.abspath(path)
    top = checkout_of(path) or (cwd if is_inside(spelt, cwd) and cwd != os.sep else "")
    if top and real != spelt and (not is_inside(real, top) or ".git" in real.removeprefix(top).lower().split(os.sep)):
        advice = "name the file that it stands for, if that is what you mean"
        raise BerthError(printable(f"{what} {path}: a link leads out of the repository; {advice}"))


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder if folder[-1:] in ("", os.sep) else folder + os.sep)


def ancestors(path: str) -> Iterator[str]:
    """Yields an absolute path, and then each folder above it."""
    yield path
    while path.strip(os.sep):
        yield (path := path.rpartition(os.sep)[0] or os.sep)


def folders_up(folder: str) -> Iterator[str]:
    """Yields an absolute path and the folders above it, as far as the top of its Git checkout."""
    for above in ancestors(folder):
        yield above
        if is_checkout(above):
            return


def is_checkout(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def is_project(folder: str) -> bool:
    """Says whether the folder is a chart or has a kustomization."""
    return any(os.path.isfile(os.path.join(folder, name)) for name in (CHART_FILE, *KUSTOMIZATION_FILES))


def checkout_of(path: str) -> str:
    """Returns the Git checkout that holds a path as it is spelt, since a link in one checkout may lead to another."""
    spelt, ours = os.path.abspath(path), next(filter(is_checkout, ancestors(os.getcwd())), "")
    if ours and is_inside(spelt, ours):
        return ours
    top = next(filter(is_checkout, ancestors(spelt)), "")
    return top and os.path.realpath(top)


def _project_above(path: str, top: str) -> str:
    return next((folder for folder in ancestors(path) if is_inside(folder, top) and is_project(folder)), "")
