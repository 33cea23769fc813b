"""Reduces cluster-autoscaler's status ConfigMap to the few values that a forecast reads.

Up to 1.29 the status is text (clusterstate/api/utils.go), and from 1.30 it is YAML (clusterstate/api/types.go). Either
becomes JSON with the YAML's own keys, so reducing it again changes nothing. Error messages are left out, since a cloud
may quote anything in them. A GCE group's URL loses its project.
"""

import json
import re
from itertools import accumulate
from typing import Any

import yaml

from webhook.model.paths import Obj, dig, sequence, text
from webhook.model.selectors import parse_int

_DEEPEST = 10  # the status has seven levels, and the C loader recurses without a limit
_TEXT_HEADING = re.compile(r"Cluster-autoscaler status at (.*):").match
_TEXT_CONDITION = re.compile(r"^ *(Health|ScaleUp): +(\w+)(.*)", re.MULTILINE)
_TEXT_NUMBER = re.compile(r"\b(\w{1,30})=(\d+)")
_WORD = re.compile(r"[\w.-]{1,80}").fullmatch


def reduced_status(config_map: Obj) -> Obj:
    """Returns the ConfigMap to keep. A status that cannot be read is kept as one that lists no node groups."""
    source = text(dig(config_map, "data", "status"))
    status = _from_text(source) if _TEXT_HEADING(source) or "\nNodeGroups:" in source else _from_yaml(source)
    kept = {
        "time": text(dig(status, "time"))[:50],
        "clusterWide": {"health": {"status": _word(dig(status, "clusterWide", "health", "status"))}},
        "nodeGroups": [_group(group) for group in sequence(dig(status, "nodeGroups"))],
    }
    metadata = {key: dig(config_map, "metadata", key) for key in ("name", "namespace")}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"status": json.dumps(kept)}}


def _group(group: Any) -> Obj:
    health, scale_up = dig(group, "health"), dig(group, "scaleUp")
    _, zones, rest = (name := text(dig(group, "name"))).rpartition("/zones/")
    return {
        "name": (f"zones/{rest}" if zones else name)[:300],
        "health": {
            "status": _word(dig(health, "status")),
            "nodeCounts": {"registered": {"total": _number(dig(health, "nodeCounts", "registered", "total"))}},
            **{key: _number(dig(health, key)) for key in ("cloudProviderTarget", "maxSize")},
        },
        "scaleUp": {
            "status": _word(dig(scale_up, "status")),
            "backoffInfo": {"errorCode": _word(dig(scale_up, "backoffInfo", "errorCode"))},
        },
    }


def _from_yaml(source: str) -> Any:
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # every scalar stays text
    try:
        steps = (
            isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            for event in yaml.parse(source, loader)
        )
        return None if any(depth > _DEEPEST for depth in accumulate(steps)) else yaml.load(source, loader)
    except (yaml.YAMLError, UnicodeError):
        return None


def _from_text(source: str) -> Obj:
    cluster_wide, *groups = re.split(r"^ *Name: +", source, flags=re.MULTILINE)
    heading = _TEXT_HEADING(source)
    return {
        "time": heading and heading[1],
        "clusterWide": _text_conditions(cluster_wide),
        "nodeGroups": [{"name": group.partition("\n")[0].strip(), **_text_conditions(group)} for group in groups],
    }


def _text_conditions(section: str) -> Obj:
    conditions = {}
    for name, status, message in _TEXT_CONDITION.findall(section):
        numbers = dict(_TEXT_NUMBER.findall(message))
        counts = {"registered": {"total": numbers.get("registered")}}
        conditions["health" if name == "Health" else "scaleUp"] = {**numbers, "status": status, "nodeCounts": counts}
    return conditions


def _word(value: Any) -> str:
    return value if isinstance(value, str) and _WORD(value) else ""


def _number(value: Any) -> int | None:
    return parse_int(value) if isinstance(value, str) else None
