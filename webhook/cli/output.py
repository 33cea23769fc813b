"""Standard output and error, set up so that a failed write is always noticed, and is said once."""

import errno
import io
import os
import sys

_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)


def prepare() -> None:
    if sys.stdout is None:  # it was closed, and `print` would do nothing in silence
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
    elif isinstance(getattr(sys.stdout, "buffer", None), io.FileIO):
        # With PYTHONUNBUFFERED, a write that only partly fits on the disk counts as done.
        sys.stdout = open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False)  # noqa: SIM115
    if sys.stderr is None:  # or `print` would put warnings among the output
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may not be able to spell a name


def describe(error: OSError) -> str:
    cause = error.strerror or str(error)
    if error.filename is not None:
        return f"{error.filename!r}: {cause}"
    return f"cannot write: {cause}" if error.errno in _WRITE_ERRORS else cause


def print_last_line(line: str) -> None:
    """Prints a final error. What cannot be written is dropped, or Python would try again at exit and end with 120."""
    for stream, text in ((sys.stdout, ""), (sys.stderr, line and f"{line}\n")):
        try:
            stream.write(text)
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
