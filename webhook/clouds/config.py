"""Reads the INI dialect of Kubernetes' cloud config files. No error quotes a value: it may be a password."""

import re

from webhook.errors import BerthError

Section = dict[str, str]

_COMMENT = r"\s*(?:[;#].*)?"
_HEADER = re.compile(rf'\[\s*([\w.-]+)\s*(?:"([^"]*)"\s*)?\]{_COMMENT}').fullmatch
_SETTING = re.compile(r'([A-Za-z][\w-]*)\s*(?:=((?:"(?:[^"\\]|\\.)*"|[^";#])*))?(?:[;#].*)?').fullmatch
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(r'\\([\\"nt])')
_ESCAPED = {"n": "\n", "t": "\t"}
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0", ""), False)


class Ini:
    """A file in Go's gcfg format. `configparser` misreads its quoted values, named sections, and bare keys."""

    def __init__(self, data: bytes | None) -> None:
        self._sections: dict[tuple[str, str], Section] = {}
        section: Section | None = None
        for number, line in enumerate(map(str.strip, decode(data).split("\n")), 1):
            if not line or line[0] in ";#":
                continue
            if header := _HEADER(line):
                section = self._sections.setdefault((header[1].lower(), header[2] or ""), {})
            elif section is not None and (setting := _SETTING(line)):
                section[setting[1].lower().replace("_", "-")] = "true" if setting[2] is None else _value(setting[2])
            else:
                raise BerthError(f"line {number}: expected [Section], or key = value below one")

    def section(self, name: str) -> Section:
        """Returns a section by its name in lower case. Its keys are in lower case too."""
        return self._sections.get((name, ""), {})

    def named(self, name: str) -> dict[str, Section]:
        return {label: section for (kind, label), section in self._sections.items() if kind == name and label}


def decode(data: bytes | None) -> str:
    try:
        return (data or b"").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BerthError("not UTF-8 text") from None


def flag(section: Section, key: str) -> bool:
    value = _FLAGS.get(section.get(key, "").lower())
    if value is None:
        raise BerthError(f"{key}: must be true or false")
    return value


def url(value: str, key: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]+(/\S*)?", value):
        raise BerthError(f"{key}: must be a URL that starts with https:// or http://")
    return value


def _value(raw: str) -> str:
    def unquote(quoted: re.Match[str]) -> str:
        return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), quoted[1])

    return _QUOTED.sub(unquote, raw.strip())
