"""docs/commands.md, from the argument parser. A flag that means the same in several commands is described once."""

import argparse
from collections import Counter, defaultdict
from typing import NamedTuple

from tools.reference import written_from
from webhook.cli.main import overview

_INTRODUCTION = f"""\
# Commands

{written_from("webhook/cli/")}

The exit status is 0 for a clean result, 1 for findings, and 2 for wrong usage or for input or output that failed. It is
141 when a reader such as `head` stops early.

## Shared flags

- `-o`, `--format`, `--output`: the format. The first that a command lists is its default.
"""

# Each command's help words these for that command. One description covers them all.
_COMMON_MEANINGS = {
    "--cluster": "read this [saved cluster](kubectl.md#dumps-and-support-bundles); repeatable",
    "--context": "the context to read; default: the current one",
    "--kubeconfig": "where to [find the cluster](kubectl.md#finding-the-cluster)",
    "--policy": "the [policy](policy.md)",
    "-f": "manifests; repeatable. `drain`, `outage` and `capacity` apply them to their copy of the cluster first",
    "-n": "the [namespace](kubectl.md#namespaces) to read, and that of manifests that name none",
}


class Flag(NamedTuple):
    name: str
    line: str


def page():
    (commands,) = (a.choices for a in overview("berth", with_flags=True)._actions if isinstance(a.choices, dict))
    flags = {name: [_flag(a) for a in parser._actions if _is_listed(a)] for name, parser in commands.items()}
    shared = _shared([flag for listed in flags.values() for flag in listed])
    sections = (_section(name, parser, flags[name], shared) for name, parser in commands.items())
    return "\n".join([_INTRODUCTION + "".join(flag.line for flag in shared), *sections])


def _is_listed(action):
    return action.help != argparse.SUPPRESS and not {"--help", "--format"} & {*action.option_strings}


def _flag(action):
    value = action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper())
    spellings = action.option_strings
    words = [", ".join(spellings), "" if action.nargs == 0 else value + ("..." if action.nargs in ("*", "+") else "")]
    name = spellings[0] if spellings else ""
    meaning = _COMMON_MEANINGS.get(name) or (action.help or "") % vars(action)
    return Flag(name, f"- `{' '.join(filter(None, words))}`{meaning and ': '}{meaning}\n")


def _shared(flags):
    """Returns each flag's most common meaning, where several commands have it."""
    meanings = defaultdict(Counter)
    for flag in flags:
        if flag.name:
            meanings[flag.name][flag] += 1
    most_common = (counted.most_common(1)[0] for counted in meanings.values())
    return sorted((flag for flag, count in most_common if count > 1), key=lambda flag: flag.name.lstrip("-"))


def _section(name, parser, flags, shared):
    formats = [sorted(a.choices, key=lambda c: c != a.default) for a in parser._actions if "-o" in a.option_strings]
    takes = [f"`{flag.name}`" for flag in flags if flag in shared] + [f"`-o {'|'.join(each)}`" for each in formats]
    summary = f"{parser.description[0].upper()}{parser.description[1:]}."
    opening = f"{summary} Shared: {', '.join(takes)}." if takes else summary
    own = "".join(flag.line for flag in flags if flag not in shared)
    return f"## {name}\n\n{opening}\n" + (f"\n{own}" if own else "")
