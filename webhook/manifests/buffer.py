"""Keeps a window on a file's text that is decoded, has plain line ends, and is never much longer than a document."""

import codecs
import io
import json
import re
from typing import BinaryIO

from webhook.manifests.source import MAX_CHARACTERS, ParseError, TooLarge

BLOCK = 1 << 16  # bytes; malloc would map and unmap a larger one for every file


class Buffer:
    """Reads a file in blocks. `text[start:]` has been read and not yet taken, and begins on `line`."""

    def __init__(self, file: BinaryIO) -> None:
        self.text = ""
        self.start = 0
        self._line, self._uncounted = 1, ""
        self._file = file
        self._last = "\n"  # the character before the next read
        first = file.read(BLOCK)
        self._encoding = json.detect_encoding(first)  # YAML has JSON's encodings, told apart in the same way
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self._encoding)(), translate=True)
        self._append(first, BLOCK)

    @property
    def line(self) -> int:
        """Returns the current line. Line ends are counted only now, since nobody asks after the last document."""
        if self._uncounted:
            self._line, self._uncounted = self._line + self._uncounted.count("\n"), ""
        return self._line

    def more(self) -> bool:
        """Reads on, which moves `start`. Each read doubles the window, so scanning it again stays linear."""
        held = len(self.text) - self.start
        if held > MAX_CHARACTERS:
            raise TooLarge(self.line)
        if self._ended:
            return False
        size = max(BLOCK, min(held, MAX_CHARACTERS - held))
        self._append(self._file.read(size), size)
        return True

    def has(self, length: int) -> bool:
        while len(self.text) - self.start < length:
            if not self.more():
                return False
        return True

    def take(self, length: int) -> str:
        taken = self.text[self.start : self.start + length]
        self.start += len(taken)
        self._line, self._uncounted = self.line, taken
        return taken

    def distance_to(self, pattern: re.Pattern[str]) -> int:
        """Counts the characters up to and with the line end at which the pattern matches, or to the file's end."""
        searched = 0
        while not (match := pattern.search(self.text, self.start + searched)):
            searched = max(0, self.text.rfind("\n", self.start) - self.start)  # no match spans more than one line
            if not self.more():
                return len(self.text) - self.start
        return match.start() + 1 - self.start

    def take_through(self, pattern: re.Pattern[str]) -> str:
        return self.take(self.distance_to(pattern))

    def take_all(self) -> str:
        while self.more():
            pass
        return self.take(len(self.text))

    def _append(self, data: bytes, asked: int) -> None:
        self._ended = len(data) < asked
        self.text, self.start = self.text[self.start :], 0
        try:
            text = self._decoder.decode(data, self._ended)
        except UnicodeDecodeError as error:
            line = self.line + self.text.count("\n") + error.object.count(b"\n", 0, error.start)
            name = self._encoding[:6].rstrip("-").upper()
            raise ParseError(line, f"not valid {name} text; save the file as UTF-8", fatal=True) from None
        if "\ufeff" in text:  # `cat` leaves each file's byte order mark in the stream
            text = (self._last + text).replace("\n\ufeff", "\n")[1:]
        self._last = text[-1:] or self._last
        self.text += text
