"""Reads a tar archive from a stranger, within limits."""

import gzip
import tarfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, cast

from webhook.render import limits
from webhook.render.errors import RenderError


def members(path: str, largest: int, *, is_gzip: bool) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    """Yields each member, with its contents if it is a file. Raises RenderError."""
    # tarfile's own stream cannot read the gzip header that `helm package` writes.
    try:
        with (
            gzip.open(path) if is_gzip else open(path, "rb") as file,
            tarfile.open(fileobj=cast(IO[bytes], _LimitedStream(file, largest)), mode="r|") as archive,
        ):
            size = 0
            for number, member in enumerate(archive):
                limits.require_size("its unpacked size", size := size + member.size, largest)
                if number > limits.FILES:
                    raise limits.exceeded("it", f"{limits.FILES:,} files")
                contents = archive.extractfile(member) if member.isfile() else None
                yield member, contents.read() if contents else b""
    except (OSError, EOFError, ValueError, RecursionError, zlib.error, tarfile.TarError):
        raise RenderError("it is no sound archive") from None


class _LimitedStream:
    """Counts the headers too, since tarfile reads one whole, whatever size it claims."""

    def __init__(self, file: Any, largest: int) -> None:
        self._file, self._largest = file, largest

    def read(self, size: int) -> bytes:
        limits.require_size("its unpacked size", self._file.tell(), self._largest)
        return bytes(self._file.read(size))
