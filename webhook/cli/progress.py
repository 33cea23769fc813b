"""One line on standard error that says what long work is doing. Only on a terminal, and gone when the work ends."""

import shutil
import sys
import time

from webhook.model.paths import printable

_INTERVAL = 0.1


class Progress:
    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._shown = False
        self._next = 0.0

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def __call__(self, message: str) -> None:
        if self._terminal and time.monotonic() >= self._next:
            self._next, self._shown = time.monotonic() + _INTERVAL, True
            line = printable(message)[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        """A line that stays, terminal or not."""
        self._clear()
        print(f"berth: {printable(message)}", file=sys.stderr)

    def _clear(self) -> None:
        if self._shown:
            self._shown = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
