"""Finds every Rule that a module of `checks/` defines. The policy file, the engine and the docs all read this list."""

import os
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from webhook.rules import checks
from webhook.rules.rule import Rule


def _defined() -> Iterator[Rule]:
    for file in os.listdir(checks.__path__[0]):  # pkgutil would take longer to import than all the rules
        if file.endswith(".py") and not file.startswith(("_", ".")):
            module = import_module(f"{checks.__name__}.{file.removesuffix('.py')}")
            yield from (value for value in vars(module).values() if isinstance(value, Rule))


RULES = {rule.name: rule for rule in sorted(_defined(), key=lambda rule: (rule.order, rule.name))}
SYNTAX_RULES = frozenset(name for name, rule in RULES.items() if rule.is_syntax)
FORECAST_RULES = frozenset(name for name, rule in RULES.items() if rule.on_forecast)


@cache
def rules_at(stage: str) -> tuple[Rule, ...]:
    return tuple(rule for rule in RULES.values() if stage in rule.stages)


@cache
def site_rules(stage: str, roles: frozenset[str]) -> tuple[Rule, ...]:
    """Returns the rules that have something to look at in a site with these parts."""
    return tuple(rule for rule in rules_at(stage) if rule.on_site and (not rule.roles or rule.roles & roles))
