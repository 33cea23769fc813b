"""Which files a list of paths stands for."""

import os
from collections.abc import Callable, Iterator, Sequence

from webhook.model.globs import path_matches

STDIN = "-"
_SUFFIXES = (".yaml", ".yml", ".json")
_NOT_OURS = frozenset({".git", ".hg", ".svn", ".terraform", ".tox", ".venv", "node_modules"})


def find(paths: Sequence[str], exclude: Sequence[str] = ()) -> Iterator[str | OSError]:
    """Each file once, in a fixed order. A file that is named is read whatever its suffix."""
    seen: set[str] = set()
    for path in paths:
        if path != STDIN and is_matched(path, exclude):
            continue
        for found in _walk(path, exclude, set()) if path != STDIN and os.path.isdir(path) else (path,):
            if len(paths) > 1 and isinstance(found, str):
                if (key := os.path.abspath(found)) in seen:
                    continue
                seen.add(key)
            yield found


def relative(path: str) -> str:
    """A path as patterns, baselines and code hosts know it: from the working folder, where it is inside that."""
    if os.path.isabs(path):
        path = path.removeprefix(os.path.join(os.getcwd(), ""))
    return os.path.normpath(path).replace(os.sep, "/")


def folders_up(folder: str) -> Iterator[str]:
    """An absolute path and the folders above it, as far as the top of its Git checkout."""
    yield folder
    while not os.path.exists(os.path.join(folder, ".git")) and os.path.dirname(folder) != folder:
        yield (folder := os.path.dirname(folder))


def is_matched(path: str, patterns: Sequence[str]) -> bool:
    if not patterns:
        return False
    inside = relative(path)
    return any(path_matches(inside, "./" + relative(p) if os.path.isabs(p) else p) for p in patterns)


def _walk(folder: str, exclude: Sequence[str], visited: set[str]) -> Iterator[str | OSError]:
    real = os.path.realpath(folder)
    if real in visited:  # a link may lead back up
        return
    visited.add(real)
    try:
        with os.scandir(folder) as scan:
            entries = sorted((entry.name, _is_folder(entry), _is_special(entry)) for entry in scan)
    except OSError as error:
        yield error
        return
    prefix = "" if folder in (".", "./") else os.path.join(folder, "")
    for name, is_folder, is_special in entries:
        path = prefix + name
        if is_folder:
            if name not in _NOT_OURS and not is_matched(path, exclude):
                yield from _walk(path, exclude, visited)
        elif _is_wanted(name) and not is_special and not is_matched(path, exclude):
            yield path


def _is_wanted(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) or name == "Kustomization"


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def _is_special(entry: os.DirEntry[str]) -> bool:
    """Reading a pipe or a device might never end. A broken link is left to fail when it is opened."""
    if entry.is_symlink():
        return os.path.exists(entry.path) and not os.path.isfile(entry.path)
    return not entry.is_file()


def is_in_snapshot(snapshots: list[str], paths: Sequence[str]) -> Callable[[str], bool]:
    """A snapshot is made to be committed, and so may well lie among the manifests."""
    named = set(map(os.path.abspath, paths))
    inside = tuple(os.path.join(snapshot, "") for snapshot in map(os.path.abspath, snapshots) if snapshot not in named)
    return lambda file: (os.path.abspath(file) + os.sep).startswith(inside)
