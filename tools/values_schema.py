"""The chart's values.schema.json, by which Helm refuses a policy that would stop the server.

The policy's part is read off the parser, so that the two cannot drift. The samples in tests/formats/ are parsed while
each reader of `webhook.policy.schema` notes what it accepts at each place. A value that no reader sees may be anything.
"""

import inspect
import re
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from webhook.model.disks import DRIVERS
from webhook.model.findings import AUDIT, ERROR, OFF, WARNING
from webhook.policy import HELP_URL, parse_policy, schema
from webhook.policy.clusters import NAME as CLUSTER_NAME
from webhook.policy.manifests import PATH
from webhook.policy_file import document
from webhook.rules.catalog import RULES

SAMPLES = sorted((Path(__file__).resolve().parent.parent / "tests/formats").glob("policy-*.yaml"))
_TOP = "top level"


def _modes(options):
    return {"enum": [*options, False] if OFF in options else list(options)}


def _section(value, keys, **_):
    if keys is value or not keys:  # the keys are the user's own
        return {"type": ["object", "null"]}
    return {"type": ["object", "null"], "additionalProperties": False, "properties": dict.fromkeys(keys)}


# For each reader, the JSON Schema that follows from its arguments.
_READERS = {
    "section": _section,
    "entries": lambda **_: {"type": ["array", "null"]},
    "string": lambda **_: {"type": ["string", "null"], "pattern": r"\S"},
    "choice": lambda options, **_: {"enum": [*options, None]},
    "mode": lambda options, **_: _modes(options),
    "boolean": lambda **_: {"type": ["boolean", "null"]},
    "integer": lambda low, high, **_: {"type": ["integer", "null"], "minimum": low, "maximum": high},
}

_SOME = {"type": "array", "minItems": 1}
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_NAME = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = rf"^({_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_LABEL_NAME}$"
_LABEL_VALUE = {"type": "string", "pattern": f"^({_LABEL_NAME})?$"}
_SELECTOR = "exemptions[].namespaceSelector"

# What the parser does beside its readers. These replace what was noted.
_BESIDE_READERS = {
    "rules": {"additionalProperties": False, "properties": dict.fromkeys(RULES)},
    **{f"rules.{name}": _modes((ERROR, WARNING, AUDIT, OFF)) for name in RULES},
    "helpUrl": {"pattern": HELP_URL},
    "nodeTopologyKeys[]": {"pattern": _LABEL_KEY},
    "exemptions[]": {
        "required": ["reason"],
        "anyOf": [{"required": [key]} for key in ("namespaces", "namespaceSelector", "users", "groups")],
    },
    _SELECTOR: {
        "type": "object",
        "anyOf": [
            {"required": ["matchLabels"], "properties": {"matchLabels": {"type": "object", "minProperties": 1}}},
            {"required": ["matchExpressions"], "properties": {"matchExpressions": _SOME}},
        ],
    },
    f"{_SELECTOR}.matchLabels": {"propertyNames": {"pattern": _LABEL_KEY}, "additionalProperties": _LABEL_VALUE},
    f"{_SELECTOR}.matchExpressions[]": {
        "required": ["key", "operator"],
        "if": {"properties": {"operator": {"enum": ["In", "NotIn"]}}},
        "then": {"required": ["values"], "properties": {"values": _SOME}},
        "else": {"properties": {"values": {"maxItems": 0}}},
    },
    f"{_SELECTOR}.matchExpressions[].key": {"pattern": _LABEL_KEY},
    f"{_SELECTOR}.matchExpressions[].values": {"items": _LABEL_VALUE},
    **{f"exemptions[].{key}": _SOME for key in ("namespaces", "users", "groups")},
    "ignores[]": {"required": ["files", "reason"]},
    "ignores[].files": _SOME,
    **{f"{key}[].rules": {"items": {"enum": list(RULES)}, **_SOME} for key in ("exemptions", "ignores")},
    "customResources[]": {"required": ["group", "kind", "plural", "paths"]},
    "customResources[].group": {"pattern": rf"^{_DNS_LABEL}(\.{_DNS_LABEL})+$"},
    "customResources[].plural": {"pattern": f"^{_DNS_LABEL}$"},
    "customResources[].replicas": {
        "type": ["object", "null"],
        "additionalProperties": {"type": ["string", "integer"], "pattern": PATH, "minimum": 0},
    },
    "clusters[]": {"required": ["name", "snapshot", "paths"]},
    "clusters[].name": {"allOf": [{"pattern": CLUSTER_NAME}]},
    "clusters[].paths": _SOME,
    "render.charts[]": {"required": ["path"]},
    "render.charts[].namespace": {"type": "string", "pattern": f"^{_DNS_LABEL}$"},
    "render.charts[].releaseName": {"type": "string"},
    "render.variables": {
        "anyOf": [{"type": "object"}, {"enum": [None, False, 0, "", []]}],
        "propertyNames": {"pattern": r"^[A-Za-z_]\w*$"},
        "additionalProperties": {"type": ["string", "number"]},
    },
    "kubernetesVersion": {
        "type": ["string", "number", "null"],
        "pattern": r"^\s*v?1\.\d",
        "exclusiveMinimum": 1,
        "exclusiveMaximum": 2,
    },
    "scheduling.nodePools[]": {"required": ["name"]},
    "scheduling.nodePools[].taints[]": {"required": ["key"]},
    "scheduling.nodePools[].taints[].value": {"pattern": ""},
}


def _noted():
    """By place, such as `exemptions[].rules`, what the readers accept there."""
    noted = {}

    def noting(reader, describe):
        def read(*args, **kwargs):
            result = reader(*args, **kwargs)  # first, so that a reader overrules those that it calls
            arguments = inspect.signature(reader).bind(*args, **kwargs).arguments
            noted[re.sub(r"\[\d+\]", "[]", arguments["where"])] = describe(**arguments)
            return result

        return read

    with ExitStack() as stack:
        for name, describe in _READERS.items():
            stack.enter_context(mock.patch.object(schema, name, noting(getattr(schema, name), describe)))
        for sample in SAMPLES:
            parse_policy(document(sample.read_bytes()))
    return noted


def policy_schema():
    noted = _noted()
    path_types = next(found for place, found in noted.items() if place.startswith("customResources[].paths."))
    noted["customResources[].paths"] = {
        "type": "object",
        "minProperties": 1,
        "additionalProperties": {"enum": list(filter(None, path_types["enum"]))},
    }

    def at(place):
        found = {**noted.get(place, {}), **_BESIDE_READERS.get(place, {})}
        if "properties" in found:
            prefix = "" if place == _TOP else f"{place}."
            found["properties"] = {key: at(prefix + key) for key in found["properties"]}
            for key in found.get("required", ()):
                found["properties"][key]["not"] = {"type": "null"}
        if f"{place}[]" in noted and "items" not in found:
            found["items"] = {**at(f"{place}[]"), "not": {"type": "null"}}
        return found

    return at(_TOP)


def values_schema():
    def each(type_, names):
        return {name: {"type": type_} for name in names.split()}

    def switch(**more):
        return {"type": "object", "additionalProperties": False, "properties": {"enabled": {"type": "boolean"}, **more}}

    labels = {"type": "object", "additionalProperties": {"type": "string"}}
    objects = {"type": "array", "items": {"type": "object"}}
    failure_policies = ("failurePolicy", "antiAffinityFailurePolicy", "volumeFailurePolicy")
    properties = {
        "image": {"type": "string", "minLength": 1},
        "imagePullPolicy": {"enum": ["", "Always", "IfNotPresent", "Never"]},
        "networkPolicy": switch(**{"from": objects, "egress": objects}),
        "monitor": switch(**each("object", "resources affinity podAnnotations"), **each("array", "extraArgs")),
        "serviceMonitor": switch(labels=labels),
        "prometheusRule": switch(labels=labels, runbookUrl={"type": "string", "pattern": r"^(https?://[^\s#]+)?$"}),
        "dashboard": switch(labels=labels),
        "topologySpreadConstraints": objects,
        "replicas": {"type": "integer", "minimum": 2},
        "port": {"type": "integer", "minimum": 1024, "maximum": 65535},
        **{name: {"enum": ["Ignore", "Fail"]} for name in failure_policies},
        "excludeNamespaces": {"type": "array", "items": {"type": "string"}},
        "cloudProvider": {"enum": ["", *dict.fromkeys(driver.provider for driver in DRIVERS)]},
        **each("boolean", "backstop attachLimits certManager hostNetwork"),
        **each("string", "tlsSecret caBundle cloudSecret priorityClassName"),
        **each("object", "global resources serviceAccountAnnotations podLabels podAnnotations nodeSelector affinity"),
        **each("array", "env envFrom extraArgs extraVolumes extraVolumeMounts imagePullSecrets tolerations"),
        "policy": policy_schema(),
    }
    comment = "Written by `make generate`. Do not edit."
    return {"$comment": comment, "type": "object", "additionalProperties": False, "properties": properties}
