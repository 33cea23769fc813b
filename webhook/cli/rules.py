"""`berth rules`."""

import json
import textwrap
from argparse import ArgumentParser, Namespace

from webhook.model.catalog import RULES

_INTRODUCTION = """\
# Rules

<!-- Written by `make generate` from webhook/model/catalog.py. Edit that file, not this one. -->

An `error` is a denial at admission, and exit status 1 from `berth check`. A `warning` is an admission warning, and
fails a check only with `--fail-on warning`. The [policy file](policy.md) changes a rule's mode.
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=tuple(_FORMATS), default="text", help="default: text")


def run(args: Namespace) -> int:
    print(_FORMATS[args.format]())
    return 0


def _text() -> str:
    wrap = textwrap.TextWrapper(100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False).fill
    return "\n\n".join(f"{r.name} ({r.default})\n{wrap(r.reason)}\n{wrap('Fix: ' + r.remedy)}" for r in RULES.values())


def _json() -> str:
    rules = [{"name": r.name, "default": r.default, "reason": r.reason, "remedy": r.remedy} for r in RULES.values()]
    return json.dumps({"rules": rules}, indent=2)


def _markdown() -> str:
    rows = [f"| [`{r.name}`](#{r.name}) | {r.default} |" for r in RULES.values()]
    sections = [f"## {r.name}\n\nDefault: {r.default}.\n\n{r.reason}\n\n**Fix:** {r.remedy}" for r in RULES.values()]
    return "\n\n".join([_INTRODUCTION + "\n| Rule | Default |\n|---|---|\n" + "\n".join(rows), *sections])


_FORMATS = {"text": _text, "json": _json, "markdown": _markdown}
