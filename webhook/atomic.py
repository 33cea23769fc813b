"""Writes files so that each is replaced whole or not at all."""

import errno
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """Writes every file beside its target, and renames them only when all are on disk. Raises OSError.

    A link is replaced, and what it points to is left alone. A file named `*.key` is never readable by others, not even
    for a moment. Any other file keeps its permissions.
    """
    written: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            mode = _permissions(path)
            written[path] = temporary = path.with_name(f".new-{os.urandom(8).hex()}")
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode or 0o666), "wb") as file:
                if mode:
                    os.fchmod(file.fileno(), mode)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in written.items():
            temporary.replace(path)
    finally:
        for temporary in written.values():
            with suppress(OSError):
                temporary.unlink()


def _permissions(path: Path) -> int:
    """Returns the permissions that the new file must have, or 0 to leave them to the umask."""
    old = path.lstat().st_mode if os.path.lexists(path) else 0
    is_system_link = stat.S_ISLNK(old) and os.path.realpath(path.parent) == "/dev"  # such as /dev/stdout
    if is_system_link or (old and not stat.S_ISREG(old) and not stat.S_ISLNK(old)):
        raise OSError(errno.EINVAL, "it is not a regular file", str(path))
    if path.suffix == ".key":
        return 0o600
    return stat.S_IMODE(old) if stat.S_ISREG(old) else 0
