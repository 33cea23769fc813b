"""The policy file's strict schema. Each subject parses its own top-level keys."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from webhook.model import labels
from webhook.model.findings import AUDIT, ERROR, OFF, WARNING
from webhook.model.paths import show
from webhook.policy import clusters, manifests, scheduling, schema, volumes
from webhook.policy.exemptions import Exemption, parse_exemption

_KEYS = ("mode", "helpUrl", "rules", "nodeTopologyKeys", "exemptions", "controllerChildren")
HELP_URL = r"^https?://[!-~]{1,500}$"


class Policy(NamedTuple):
    rule_modes: Mapping[str, str] = {}  # as the file sets them; `Rule.mode_in` gives the one in effect
    node_topology_keys: tuple[str, ...] = (labels.HOSTNAME,)
    exemptions: tuple[Exemption, ...] = ()
    strict_controllers: bool = False
    manifests: "manifests.ManifestPolicy" = manifests.ManifestPolicy()
    volumes: "volumes.VolumePolicy" = volumes.VolumePolicy()
    scheduling: "scheduling.SchedulingPolicy" = scheduling.SchedulingPolicy()
    clusters: "tuple[clusters.ClusterPaths, ...]" = ()
    help_url: str = ""
    mode: str = ERROR  # below `error` berth refuses nothing, and at `audit` it changes nothing new

    @property
    def reads_namespace_labels(self) -> bool:
        return bool(self.exemptions) and any(exemption.reads_labels for exemption in self.exemptions)

    def with_help(self, denial: str) -> str:
        return f"{denial} Help: {self.help_url}" if self.help_url else denial


def parse_policy(document: Any) -> Policy:
    """Raises PolicyError for an unknown key or a wrong type. `require_known_rules` checks the rules' names."""
    keys = (*_KEYS, *manifests.KEYS, *clusters.KEYS, *volumes.KEYS, *scheduling.KEYS)
    raw = schema.section(document, "top level", keys)
    children = schema.choice(raw.get("controllerChildren"), "controllerChildren", ("warn", "deny"))
    mode = schema.choice(raw.get("mode"), "mode", (ERROR, WARNING, AUDIT))
    return Policy(
        mode=mode,
        rule_modes=_rule_modes(raw.get("rules")),
        node_topology_keys=_topology_keys(raw.get("nodeTopologyKeys")),
        exemptions=tuple(parse_exemption(*entry) for entry in schema.entries(raw.get("exemptions"), "exemptions")),
        strict_controllers=children == "deny",
        manifests=manifests.parse(raw),
        volumes=volumes.parse(raw, mode),
        scheduling=scheduling.parse(raw),
        clusters=clusters.parse(raw),
        help_url=_help_url(raw.get("helpUrl")),
    )


def require_known_rules(policy: Policy, known: Collection[str]) -> None:
    """Raises PolicyError if the policy names any other rule. The rules import this package, so it cannot list them."""
    named = [
        ("rules", policy.rule_modes),
        *((f"exemptions[{i}].rules", exemption.rules) for i, exemption in enumerate(policy.exemptions)),
        *((f"ignores[{i}].rules", ignore.rules) for i, ignore in enumerate(policy.manifests.ignores)),
    ]
    for where, names in named:
        for name in names:
            if name not in known:
                raise schema.unknown(where, "rule", name, known)


def _rule_modes(value: Any) -> dict[str, str]:
    written = schema.section(value, "rules", value)
    return {name: schema.mode(mode, f"rules.{name}", (ERROR, WARNING, AUDIT, OFF)) for name, mode in written.items()}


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
