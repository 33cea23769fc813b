"""Lists the files of a folder or an archive. Nothing is unpacked to disk."""

import gzip
import io
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO, NamedTuple, Self, cast

from webhook.errors import BerthError
from webhook.manifests.boundary import Boundary
from webhook.model.paths import printable

# The limits hold for what is packed, since a small archive can stand for any amount.
MAX_FILE_BYTES = 1 << 30
MAX_TOTAL_BYTES = 16 << 30
MAX_FILES = 500_000

DATA_SUFFIXES = (".json", ".yaml", ".yml")
_TIME_FILES = ("timestamp", "run.log")  # must-gather and Sonobuoy say in these when they ran
_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip", ".tar.xz", ".tar.bz2", ".tar.zst")
_GZIP, _ZIP = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06")
_OTHER_FORMATS = {b"\xfd7zXZ": "xz", b"BZh91AY": "bzip2", b"\x28\xb5\x2f\xfd": "zstd", b"7z\xbc\xaf": "7-Zip"}
_HEAD_BYTES = 1 << 16  # enough to tell what a file holds
_UNPACKING_ERRORS = (OSError, EOFError, ValueError, NotImplementedError, zlib.error, zipfile.BadZipFile)


class Member(NamedTuple):
    """Holds one file of a dump. Its stream can seek, and stays open only until the next member is asked for."""

    path: str  # within its folder or archive, without `.gz`; empty for a file that was named by itself
    name: str  # as messages show it
    stream: BinaryIO
    fault: str = ""  # why the stream holds only the start of the file, or nothing


class Unpacker:
    """Reads one source, and counts what it unpacks against the limits."""

    def __init__(self, name: str) -> None:
        self._name, self._bytes, self._files = name, 0, 0

    def folder(self) -> Iterator[Member]:
        visited, errors, boundary = set[str](), list[OSError](), Boundary([self._name])
        for folder, folders, names in os.walk(self._name, onerror=errors.append, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:  # a link may lead back up
                folders.clear()
                continue
            visited.add(real)
            for link in filter(os.path.islink, (os.path.join(folder, name) for name in (*folders, *names))):
                if refusal := boundary.refusal(os.path.realpath(link)):
                    (folders if os.path.isdir(link) else names).remove(os.path.basename(link))
                    yield Member(os.path.relpath(link, self._name), link, io.BytesIO(), f"not read: {refusal}")
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for file in (os.path.join(folder, name) for name in sorted(names)):
                if os.path.isfile(file) or not os.path.exists(file):  # reading a pipe or a device might never end
                    yield from self._member(os.path.relpath(file, self._name), 0, partial(_open, file))
        for error in errors:
            path = os.path.join(os.path.relpath(error.filename, self._name), "*.json")
            yield Member(path, error.filename, io.BytesIO(), f"cannot read it: {error.strerror}")

    def file(self, stream: BinaryIO) -> Iterator[Member]:
        """Yields a file, or its members if it is an archive.

        An archive is known by its first bytes, since a pipe has no suffix and a download may have a wrong one.
        """
        head = _peek(stream)
        if other := next((name for start, name in _OTHER_FORMATS.items() if head.startswith(start)), ""):
            raise self._refusal(f"it is packed with {other}, and berth opens only gzip, tar and zip; unpack it first")
        try:
            if head.startswith(_ZIP):
                yield from self._zip(stream)
            elif _is_tar(head):
                yield from self._tar(stream)
            elif not head.startswith(_GZIP):
                yield Member("", self._name, stream)
            elif _is_tar(_peek(unpacked := cast(BinaryIO, _Gzip(fileobj=stream)))):
                yield from self._tar(unpacked)
            else:
                yield Member("", self._name, *self._gunzip(stream))
        except (*_UNPACKING_ERRORS, tarfile.TarError) as error:
            raise self._refusal(f"the archive is damaged or cut short: {error}") from None

    def _tar(self, stream: BinaryIO) -> Iterator[Member]:
        with tarfile.open(fileobj=stream, mode="r:", tarinfo=_StrictHeader) as archive:
            for entry in archive:
                self._count(entry.size)  # even a log has to be unpacked, to reach what follows it
                if entry.isfile():  # a link's target is read in its own place
                    yield from self._member(entry.name, entry.size, partial(_extract, archive, entry))
        stream.seek(MAX_FILE_BYTES, os.SEEK_CUR)  # gzip checks its checksum only at the very end

    def _zip(self, stream: BinaryIO) -> Iterator[Member]:
        with zipfile.ZipFile(stream) as archive:
            entries = sorted(archive.infolist(), key=lambda entry: entry.filename)
            for entry in entries:
                is_read = entry.filename.lower().endswith(DATA_SUFFIXES) and entry.file_size <= MAX_FILE_BYTES
                self._count(entry.file_size if is_read else 0)
            for entry in entries:
                yield from self._member(entry.filename, entry.file_size, partial(_unzip, archive, entry))

    def _member(self, written: str, size: int, read: Callable[[int], BinaryIO]) -> Iterator[Member]:
        """Yields the file if it could matter. `read` returns a stream with at least that many bytes of it."""
        parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".")]
        if any(part.startswith("._") or part in ("__MACOSX", ".git") for part in parts):
            return
        whole = "/".join(parts)
        path, name = whole.removesuffix(".gz"), os.path.join(self._name, whole)
        if whole.lower().endswith(_ARCHIVE_SUFFIXES):
            yield Member(whole, name, io.BytesIO(), "it is an archive; to read it, give it its own --cluster")
        elif path.lower().endswith(DATA_SUFFIXES) or os.path.basename(path) in _TIME_FILES:
            fault = _too_large() if size > MAX_FILE_BYTES else ""
            try:
                stream = read(_HEAD_BYTES if fault else size)
            except _UNPACKING_ERRORS as error:
                stream, fault = io.BytesIO(), f"cannot read it: {getattr(error, 'strerror', None) or error}"
            with stream:
                is_packed = not fault and _peek(stream).startswith(_GZIP)
                yield Member(path, name, *(self._gunzip(stream) if is_packed else (stream, fault)))

    def _gunzip(self, stream: BinaryIO) -> tuple[BinaryIO, str]:
        """Returns the contents and a fault. The size is found first, so that a refusal takes no memory."""
        stream.seek(0)
        try:
            with gzip.GzipFile(fileobj=stream, mode="rb") as unpacked:
                size = 0
                while size <= MAX_FILE_BYTES and (piece := unpacked.read(1 << 18)):
                    size += len(piece)
                self._count(size)
                unpacked.seek(0)
                if size > MAX_FILE_BYTES:
                    return io.BytesIO(unpacked.read(_HEAD_BYTES)), _too_large()
                return io.BytesIO(unpacked.read(size)), ""
        except _UNPACKING_ERRORS as error:
            stream.seek(0)
            return io.BytesIO(_start_of_gzip(stream)), f"it is damaged or cut short: {error}"

    def _count(self, size: int) -> None:
        self._bytes, self._files = self._bytes + size, self._files + 1
        if self._bytes > MAX_TOTAL_BYTES or self._files > MAX_FILES:
            limits = f"{MAX_TOTAL_BYTES >> 30} GiB or {MAX_FILES:,} files"
            raise self._refusal(f"it unpacks to more than {limits}; unpack it yourself, and give the folder")

    def _refusal(self, cause: str) -> BerthError:
        return BerthError(printable(f"snapshot {self._name}: {cause}"))


class _Gzip(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        """Refuses a huge read, since tarfile reads an extended header whole, whatever size it claims."""
        if size is not None and size > MAX_FILE_BYTES:
            raise ValueError("a header is too large")
        return super().read(size)


class _StrictHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """Raises an error for a damaged or missing header.

        tarfile would take that for the end of the archive, and lose the rest in silence.
        """
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def _too_large() -> str:
    return f"it unpacks to more than {MAX_FILE_BYTES >> 20:,} MiB; unpack it yourself"


def _open(file: str, size: int) -> BinaryIO:
    return open(file, "rb")


def _extract(archive: tarfile.TarFile, entry: tarfile.TarInfo, size: int) -> BinaryIO:
    """Copies the file into memory, since seeking back in it would unpack the whole archive again."""
    try:
        return io.BytesIO(cast(BinaryIO, archive.extractfile(entry)).read(size))
    except _UNPACKING_ERRORS as error:  # all that follows is lost too
        raise tarfile.ReadError(str(error)) from None


def _unzip(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, size: int) -> BinaryIO:
    if entry.flag_bits & 1:
        raise ValueError("it needs a password")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile unpacks others with no bound
        raise ValueError("it is packed by another method than deflate")
    with archive.open(entry) as packed:
        return io.BytesIO(packed.read(size))


def _start_of_gzip(stream: BinaryIO) -> bytes:
    try:
        return zlib.decompressobj(wbits=31).decompress(stream.read(_HEAD_BYTES), _HEAD_BYTES)
    except zlib.error:
        return b""


def _peek(stream: BinaryIO) -> bytes:
    stream.seek(0)
    head = stream.read(512)
    stream.seek(0)
    return head


def _is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head
