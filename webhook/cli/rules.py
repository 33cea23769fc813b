"""`berth rules`."""

import difflib
import json
import textwrap
from argparse import ArgumentParser, Namespace

from webhook.errors import BerthError
from webhook.model.paths import show
from webhook.rules.catalog import RULES
from webhook.rules.rule import Rule

_INTRODUCTION = """\
# Rules

<!-- Written by `make generate` from webhook/rules/checks/. -->

Each rule has a default [mode](policy.md#modes), which the policy can change."""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="RULE", help="default: every rule")
    parser.add_argument("--format", choices=tuple(_FORMATS), default="text")


def run(args: Namespace) -> int:
    print(_FORMATS[args.format]([_named(name) for name in args.names] or list(RULES.values())))
    return 0


def _named(name: str) -> Rule:
    if name not in RULES:
        near = [known for known in RULES if name and name in known] or difflib.get_close_matches(name, RULES, 1)
        hint = f"did you mean {' or '.join(near)}?" if near else "`berth rules` lists them"
        raise BerthError(f"there is no rule {show(name)}; {hint}")
    return RULES[name]


def _text(rules: list[Rule]) -> str:
    wrap = textwrap.TextWrapper(100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False).fill
    return "\n\n".join(f"{r.name} ({r.default})\n{wrap(r.reason)}\n{wrap('Fix: ' + r.remedy)}" for r in rules)


def _json(rules: list[Rule]) -> str:
    listed = [{"name": r.name, "default": r.default, "reason": r.reason, "remedy": r.remedy} for r in rules]
    return json.dumps({"rules": listed}, indent=2)


def _markdown(rules: list[Rule]) -> str:
    """Every rule makes a whole page, and fewer make only their sections."""
    sections = [f"## {r.name}\n\nDefault: {r.default}.\n\n{r.reason}\n\n**Fix:** {r.remedy}" for r in rules]
    if len(rules) == len(RULES):
        sections.insert(0, _INTRODUCTION)
    return "\n\n".join(sections)


_FORMATS = {"text": _text, "json": _json, "markdown": _markdown}
