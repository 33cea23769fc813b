"""The policy file's strict schema. Each subject parses its own top-level keys."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from webhook.model import labels
from webhook.model.catalog import RULES
from webhook.model.findings import AUDIT, ERROR, OFF, WARNING, milder
from webhook.model.paths import Obj, show
from webhook.policy import manifests, scheduling, schema, volumes
from webhook.policy.exemptions import Exemption, parse_exemption

_KEYS = ("mode", "helpUrl", "rules", "nodeTopologyKeys", "exemptions", "controllerChildren")
HELP_URL = r"^https?://[!-~]{1,500}$"
_DEFAULT_MODES = {name: rule.default for name, rule in RULES.items()}


class Policy(NamedTuple):
    modes: Mapping[str, str] = _DEFAULT_MODES  # each rule's, and none stricter than the policy's `mode`
    node_topology_keys: tuple[str, ...] = (labels.HOSTNAME,)
    exemptions: tuple[Exemption, ...] = ()
    strict_controllers: bool = False
    manifests: "manifests.ManifestPolicy" = manifests.ManifestPolicy()
    volumes: "volumes.VolumePolicy" = volumes.VolumePolicy()
    scheduling: "scheduling.SchedulingPolicy" = scheduling.SchedulingPolicy()
    help_url: str = ""
    mode: str = ERROR  # below `error` berth refuses nothing, and at `audit` it changes nothing new

    def with_help(self, denial: str) -> str:
        return f"{denial} Help: {self.help_url}" if self.help_url else denial


def parse_policy(document: Any) -> Policy:
    """Raises PolicyError for anything unknown or of the wrong type."""
    raw = schema.section(document, "top level", (*_KEYS, *manifests.KEYS, *volumes.KEYS, *scheduling.KEYS))
    children = schema.choice(raw.get("controllerChildren"), "controllerChildren", ("warn", "deny"))
    mode = schema.choice(raw.get("mode"), "mode", (ERROR, WARNING, AUDIT))
    return Policy(
        mode=mode,
        modes=_modes(raw, mode),
        node_topology_keys=_topology_keys(raw.get("nodeTopologyKeys")),
        exemptions=tuple(parse_exemption(*entry) for entry in schema.entries(raw.get("exemptions"), "exemptions")),
        strict_controllers=children == "deny",
        manifests=manifests.parse(raw),
        volumes=volumes.parse(raw, mode),
        scheduling=scheduling.parse(raw),
        help_url=_help_url(raw.get("helpUrl")),
    )


def _modes(raw: Obj, strictest: str) -> dict[str, str]:
    modes = dict(_DEFAULT_MODES)
    for name, mode in schema.section(raw.get("rules"), "rules", RULES, "rule").items():
        modes[name] = schema.mode(mode, f"rules.{name}", (ERROR, WARNING, AUDIT, OFF))
    return {name: milder(mode, strictest) for name, mode in modes.items()}


def _help_url(value: Any) -> str:
    if value is None:
        return ""
    url = schema.string(value, "helpUrl")
    if not re.fullmatch(HELP_URL, url):
        wanted = "an http:// or https:// address of at most 500 ASCII characters, with no spaces"
        raise schema.PolicyError(f"helpUrl: {show(url)} is not {wanted}")
    return url


def _topology_keys(value: Any) -> tuple[str, ...]:
    if value is None:
        return Policy().node_topology_keys
    keys = schema.strings(value, "nodeTopologyKeys")
    for key in keys:
        if not labels.is_key(key):
            raise schema.PolicyError(f"nodeTopologyKeys: {show(key)} is not a label key")
    return keys
