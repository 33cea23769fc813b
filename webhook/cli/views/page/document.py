"""Puts a report, the styles and the scripts into one file."""

import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template

from webhook import __version__
from webhook.model.paths import Obj

_STYLES = ("tones", "elements", "overview", "nodes", "loads", "details", "narrow", "print")
# They are joined into one module, since a file cannot import from itself. They share one scope, and main starts it all.
_SCRIPTS = (
    "report",
    "selector",
    "filter",
    "address",
    "elements",
    "loads",
    "nodes",
    "causes",
    "overview",
    "details",
    "print",
    "keyboard",
    "main",
)


def document(report: Obj) -> str:
    style = "\n".join(_asset(f"style/{name}.css") for name in _STYLES)
    script = "\n".join(_asset(f"script/{name}.js") for name in _SCRIPTS)
    data = json.dumps(report, separators=(",", ":")).replace("<", "\\u003c")  # so that no text ends its element
    return Template(_asset("page.html")).substitute(
        style=style, style_hash=_hash(style), script=script, script_hash=_hash(script), report=data, version=__version__
    )


def _asset(path: str) -> str:
    """They are ASCII, so that their hashes hold whatever the encoding of standard output."""
    return files(__package__).joinpath(path).read_text("ascii")


def _hash(content: str) -> str:
    return f"sha256-{b64encode(sha256(content.encode()).digest()).decode()}"
