"""Who is let off which rules, and why."""

from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from webhook.model import labels
from webhook.model.findings import AUDIT, EXEMPT, WARNING
from webhook.model.paths import show
from webhook.model.selectors import LABEL_OPERATORS, Labels, Requirement, Selector, matches
from webhook.policy import schema

_KEYS = ("reason", "rules", "namespaces", "namespaceSelector", "users", "groups", "mode")


class Actor(NamedTuple):
    """Who made the request. Files have no actor."""

    username: str = ""
    groups: tuple[str, ...] = ()


class Exemption(NamedTuple):
    reason: str
    rules: tuple[str, ...]  # none means all
    namespaces: tuple[str, ...]
    users: tuple[str, ...]
    groups: tuple[str, ...]
    mode: str = EXEMPT  # what it lowers the rules to
    namespace_selector: Selector = ()

    def covers(self, rule: str, namespace: str, actor: Actor, namespace_labels: Labels | None) -> bool:
        """Every condition given must hold. `namespace_labels` is None where the Namespace is not known."""
        if not self.covers_but_for_labels(rule, namespace, actor):
            return False
        if namespace_labels is None and self.reads_labels:
            return False  # or NotIn and DoesNotExist would exempt every Namespace that is not known
        return matches(self.namespace_selector, {**(namespace_labels or {}), labels.NAMESPACE_NAME: namespace})

    def covers_but_for_labels(self, rule: str, namespace: str, actor: Actor) -> bool:
        """Says whether all conditions other than the selector hold. Users and groups together are one condition."""
        if (self.rules and rule not in self.rules) or (self.namespaces and not _any(namespace, self.namespaces)):
            return False
        if self.namespace_selector and not namespace:
            return False
        if not self.users and not self.groups:
            return True
        return _any(actor.username, self.users) or any(_any(group, self.groups) for group in actor.groups)

    @property
    def reads_labels(self) -> bool:
        """Says whether the selector needs more of a Namespace than its name."""
        return any(requirement.key != labels.NAMESPACE_NAME for requirement in self.namespace_selector)


def _any(name: str, patterns: tuple[str, ...]) -> bool:
    return bool(name) and any(fnmatchcase(name, pattern) for pattern in patterns)


def parse_exemption(value: Any, where: str) -> Exemption:
    raw = schema.section(value, where, _KEYS)
    for key in ("rules", "namespaces", "users", "groups"):
        # Read as "any", an emptied list would widen the exemption.
        if key in raw and not raw[key]:
            raise schema.PolicyError(f"{where}.{key}: is empty; list something, or leave the key out")
    namespaces, users, groups = (schema.strings(raw.get(k), f"{where}.{k}") for k in ("namespaces", "users", "groups"))
    selector = _selector(raw["namespaceSelector"], f"{where}.namespaceSelector") if "namespaceSelector" in raw else ()
    if not (namespaces or selector or users or groups):
        raise schema.PolicyError(
            f"{where}: needs namespaces, users or groups, or a namespaceSelector; to exempt everyone, turn the rule off"
        )
    reason = schema.string(raw.get("reason"), f"{where}.reason")
    rules = schema.strings(raw.get("rules"), f"{where}.rules")
    mode = schema.mode(raw["mode"], f"{where}.mode", (WARNING, AUDIT)) if "mode" in raw else EXEMPT
    return Exemption(reason, rules, namespaces, users, groups, mode, selector)


def _selector(value: Any, where: str) -> Selector:
    raw = schema.section(value, where, ("matchLabels", "matchExpressions"))
    place = f"{where}.matchLabels"
    pairs = schema.section(raw.get("matchLabels"), place, raw.get("matchLabels") or ())
    # Sorted, as the chart reads a mapping, so that both write the same registration.
    selector = sorted(Requirement(_key(k, place), "In", (_value(v, f"{place}.{k}"),)) for k, v in pairs.items())
    selector += [
        _expression(*item) for item in schema.entries(raw.get("matchExpressions"), f"{where}.matchExpressions")
    ]
    if not selector:
        raise schema.PolicyError(f"{where}: is empty, and would select every namespace; name a label, or leave it out")
    return tuple(selector)


def _expression(value: Any, where: str) -> Requirement:
    raw = schema.section(value, where, ("key", "operator", "values"))
    key = _key(schema.string(raw.get("key"), f"{where}.key"), f"{where}.key")
    place = f"{where}.operator"
    operator = schema.choice(schema.string(raw.get("operator"), place), place, LABEL_OPERATORS)
    values = tuple(_value(*item) for item in schema.entries(raw.get("values"), f"{where}.values"))
    requirement = Requirement(key, operator, values)
    if not requirement.well_formed:
        raise schema.PolicyError(f"{where}.values: {operator} {'takes none' if values else 'needs at least one'}")
    return requirement


def _key(key: Any, where: str) -> str:
    if not isinstance(key, str) or not labels.is_key(key):
        raise schema.PolicyError(f"{where}: {show(key)} is not a label key")
    return key


def _value(value: Any, where: str) -> str:
    if not isinstance(value, str):
        raise schema.PolicyError(f"{where}: must be text, not {show(value)}; put it in quotes")
    if not labels.is_value(value):
        raise schema.PolicyError(f"{where}: {show(value)} is not a label value")
    return value
