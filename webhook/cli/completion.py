"""`berth completion`."""

from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterator

import shtab

from webhook.cli.main import overview
from webhook.model.paths import mapping
from webhook.rules.catalog import RULES

_PATHS = {"FILE": shtab.FILE, "PATH": shtab.FILE, "SNAPSHOT": shtab.FILE, "DIR": shtab.DIRECTORY}  # by metavar

_HOW = """\
bash  add `source <(berth completion bash)` to ~/.bashrc
zsh   add `source <(berth completion zsh)` to ~/.zshrc, after compinit
fish  add `berth completion fish | source` to ~/.config/fish/config.fish

The scripts complete commands, flags, formats, rule names and paths. They never contact a cluster,
so they do not complete contexts, namespaces or objects. They do not complete `kubectl berth`."""


def configure(parser: ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _HOW, RawDescriptionHelpFormatter
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(args: Namespace) -> int:
    parser = overview("berth", with_flags=True)
    for action in _actions(parser):
        if action.metavar in _PATHS:
            vars(action)["complete"] = _PATHS[action.metavar]
        elif action.metavar == "RULE":
            action.choices = list(RULES)
    # shtab's script for zsh registers itself under `eval` only, and kubectl's users have learnt to `source` it.
    print(shtab.complete(parser, args.shell).replace("[-1] == eval ]]", "[-1] == (eval|file) ]]"))
    return 0


def _actions(parser: ArgumentParser) -> Iterator[Action]:
    for action in parser._actions:
        yield action
        for command in mapping(action.choices).values():
            if isinstance(command, ArgumentParser):
                yield from _actions(command)
