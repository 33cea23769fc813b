"""The list of keys in docs/policy.md. The keys, their values and their defaults are read off the parser."""

import json
import re
from contextlib import ExitStack
from unittest import mock

from tools.reference import written_from
from tools.values_schema import policy_schema
from webhook.policy import parse_policy, schema

_START, _END = written_from("tools/reference/policy_keys.py"), "<!-- End. -->"

MEANINGS = {
    "mode": "No rule is stricter than this [mode](#modes).",
    "helpUrl": "This web address is added to each denial, and to the fix of each error in a check.",
    "rules": "This maps a [rule](rules.md) to its mode.",
    "nodeTopologyKeys": "Anti-affinity may reach all namespaces on these keys, which each name one node. "
    "Your list replaces `[kubernetes.io/hostname]`.",
    "exemptions": "See [below](#exemptions).",
    "controllerChildren": "See [below](#strict-controllers).",
    "customResources": "These are [your own kinds](custom-resources.md#your-own-kinds).",
    "ignores": "The checker [lets these files off](ci.md#letting-findings-off).",
    "clusters": "Each has a `name`, a `snapshot` and `paths`, which are patterns as for `--exclude`. The checker "
    "[places all that they match](ci.md#rules-that-need-a-cluster) together on that snapshot. The webhook ignores it.",
    "render.charts": "These are [more ways to render a chart](ci.md#more-values-and-variables).",
    "render.variables": "These fill in [variables](ci.md#more-values-and-variables) in manifests.",
    "render.timeoutSeconds": "One render may take this long.",
    "volumes.patch": "New [volumes](volumes.md) are patched. Under `mode: audit` the default is `false`.",
    "volumes.topologyKeys": "`beta` writes the zone keys of old clusters.",
    "volumes.onLookupFailure": "`warn` admits a volume whose [cloud](clouds.md) gives no answer.",
    "zoneSpread.storageClasses": "Claims of these classes are [spread over zones](zones.md).",
    "hardPodAffinityWeight": "Copy it from your scheduler's configuration. It changes only scores.",
    "kubernetesVersion": 'berth follows this [version](versions.md), such as `"1.34"`, and tells it to Helm.',
    "scheduling.warnAtAdmission": "The webhook [warns at apply](warnings.md).",
    "scheduling.budgetMilliseconds": "One such forecast may take this long.",
    "scheduling.extendedResourceToleration": "Set it if your API server runs the admission plugin of that name.",
    "scheduling.nodePools": "An autoscaler can add [these nodes](explain.md#declaring-a-pool).",
    "scheduling.maxSnapshotAgeDays": "An [older snapshot](kubectl.md#a-snapshots-age) is listed as not checked.",
}


def page(text):
    """Returns the page with its list of keys written afresh."""
    defaults = _defaults()
    lines = [f"- `{key}`{_values(found, defaults.get(key))}: {MEANINGS[key]}" for key, found in documented_keys()]
    listed = "\n".join([_START, *lines, _END])
    page, count = re.subn(f"(?s){re.escape(_START)}.*?{re.escape(_END)}", lambda _: listed, text)
    assert count == 1, f"docs/policy.md needs the lines {_START} and {_END}"
    return page


def documented_keys():
    """Yields each key with its schema. A section that has no meaning of its own gives its keys instead."""
    for key, found in policy_schema()["properties"].items():
        if key in MEANINGS or "properties" not in found:
            yield key, found
        else:
            yield from ((f"{key}.{inner}", each) for inner, each in found["properties"].items())


def _defaults():
    """By key, what the readers of single values return for an empty policy."""
    defaults = {}

    def noting(reader):
        def read(value, where, *args, **kwargs):
            defaults[where] = reader(value, where, *args, **kwargs)
            return defaults[where]

        return read

    with ExitStack() as stack:
        for name in ("choice", "boolean", "integer"):
            stack.enter_context(mock.patch.object(schema, name, noting(getattr(schema, name))))
        parse_policy({})
    return defaults


def _values(found, default):
    if "enum" in found:
        return f" ({', '.join(f'**{v}**' if v == default else v for v in found['enum'] if v)})"
    if "maximum" in found:
        return f" (**{default}**, {found['minimum']:,} to {found['maximum']:,})"
    return "" if default is None else f" (**{json.dumps(default)}**)"
