"""The policy file's strict schema. Each subject parses its own top-level keys."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from webhook.model import labels
from webhook.model.catalog import RULES
from webhook.model.findings import AUDIT, ERROR, OFF, WARNING
from webhook.model.paths import show
from webhook.policy import manifests, scheduling, schema, volumes
from webhook.policy.exemptions import Exemption, parse_exemption

_KEYS = ("rules", "nodeTopologyKeys", "exemptions", "controllerChildren")
_DEFAULT_MODES = {name: rule.default for name, rule in RULES.items()}


class Policy(NamedTuple):
    modes: Mapping[str, str] = _DEFAULT_MODES
    node_topology_keys: tuple[str, ...] = (labels.HOSTNAME,)
    exemptions: tuple[Exemption, ...] = ()
    strict_controllers: bool = False
    manifests: "manifests.ManifestPolicy" = manifests.ManifestPolicy()
    volumes: "volumes.VolumePolicy" = volumes.VolumePolicy()
    scheduling: "scheduling.SchedulingPolicy" = scheduling.SchedulingPolicy()


def parse_policy(document: Any) -> Policy:
    """Raises PolicyError for anything unknown or of the wrong type."""
    raw = schema.section(document, "top level", (*_KEYS, *manifests.KEYS, *volumes.KEYS, *scheduling.KEYS))
    modes = dict(_DEFAULT_MODES)
    for name, mode in schema.section(raw.get("rules"), "rules", RULES, "rule").items():
        if mode is None:
            raise schema.PolicyError(f"rules.{name}: needs a mode: error, warning, audit or off")
        # YAML reads a bare `off` as false.
        modes[name] = OFF if mode is False else schema.choice(mode, f"rules.{name}", (ERROR, WARNING, AUDIT, OFF))
    children = schema.choice(raw.get("controllerChildren"), "controllerChildren", ("warn", "deny"))
    return Policy(
        modes=modes,
        node_topology_keys=_topology_keys(raw.get("nodeTopologyKeys")),
        exemptions=tuple(parse_exemption(*entry) for entry in schema.entries(raw.get("exemptions"), "exemptions")),
        strict_controllers=children == "deny",
        manifests=manifests.parse(raw),
        volumes=volumes.parse(raw),
        scheduling=scheduling.parse(raw),
    )


def _topology_keys(value: Any) -> tuple[str, ...]:
    if value is None:
        return Policy().node_topology_keys
    keys = schema.strings(value, "nodeTopologyKeys")
    for key in keys:
        if not labels.is_key(key):
            raise schema.PolicyError(f"nodeTopologyKeys: {show(key)} is not a label key")
    return keys
