"""Who is let off which rules, and why."""

from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from webhook.model.findings import AUDIT, EXEMPT, WARNING
from webhook.policy import schema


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

    def covers(self, rule: str, namespace: str, actor: Actor) -> bool:
        """Every condition given must hold; users and groups together are one condition."""
        if (self.rules and rule not in self.rules) or (self.namespaces and not _any(namespace, self.namespaces)):
            return False
        if not self.users and not self.groups:
            return True
        return _any(actor.username, self.users) or any(_any(group, self.groups) for group in actor.groups)


def _any(name: str, patterns: tuple[str, ...]) -> bool:
    return bool(name) and any(fnmatchcase(name, pattern) for pattern in patterns)


def parse_exemption(value: Any, where: str) -> Exemption:
    raw = schema.section(value, where, Exemption._fields)
    for key in ("rules", "namespaces", "users", "groups"):
        # Read as "any", an emptied list would widen the exemption.
        if key in raw and not raw[key]:
            raise schema.PolicyError(f"{where}.{key}: is empty; list something, or leave the key out")
    namespaces, users, groups = (schema.strings(raw.get(k), f"{where}.{k}") for k in ("namespaces", "users", "groups"))
    if not (namespaces or users or groups):
        raise schema.PolicyError(f"{where}: needs namespaces, users or groups; to exempt everyone, turn the rule off")
    reason = schema.string(raw.get("reason"), f"{where}.reason")
    rules = schema.strings(raw.get("rules"), f"{where}.rules")
    if "mode" not in raw:
        return Exemption(reason, rules, namespaces, users, groups)
    return Exemption(
        reason, rules, namespaces, users, groups, schema.mode(raw["mode"], f"{where}.mode", (WARNING, AUDIT))
    )
