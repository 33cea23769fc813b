"""Write the files in deploy/ and docs/ that are made from the code."""

import json
from pathlib import Path

import yaml

from tools.dashboard import dashboard
from tools.reference import chart_values, commands, policy_keys
from tools.values_schema import values_schema
from webhook import __version__
from webhook.install import (
    all_namespaces,
    backstop,
    monitor,
    namespace_groups,
    rbac,
    registration,
    render,
    volume_conditions,
)
from webhook.install.options import Options
from webhook.manifests.writer import to_yaml
from webhook.model.findings import SEVERITIES
from webhook.policy import parse_policy

ROOT = Path(__file__).resolve().parent.parent
DEPLOY, DOCS = ROOT / "deploy", ROOT / "docs"


def files() -> dict[Path, str]:
    everything = Options(parse_policy({"zoneSpread": {"storageClasses": ["any"]}}), attach_limits=True)
    listed = [hook for configuration in registration.configurations(everything) for hook in configuration["webhooks"]]
    hooks = {hook["name"].split(".")[0]: {**hook, "namespaceSelector": {}} for hook in listed}
    # The chart writes the conditions that depend on the policy.
    hooks["workloads"]["matchConditions"].pop()
    hooks[all_namespaces.RULE]["matchConditions"][0]["expression"] = ""
    hooks["volume-updates"]["matchConditions"][0]["expression"] = volume_conditions.MAY_BE_MISSED
    hooks["volume-affinity"]["matchConditions"][0]["expression"] = volume_conditions.MUST_NOT_BE_MISSED
    for_helm = {
        "webhooks": hooks,
        "allNamespaces": {
            "rule": all_namespaces.RULE,
            "addedKeys": all_namespaces.ADDED_KEYS,
            "labelTests": all_namespaces.LABEL_TESTS,
            "opposite": namespace_groups.OPPOSITE,
            "mostWebhooks": namespace_groups.MOST_WEBHOOKS,
            "tooManyWebhooks": namespace_groups.TOO_MANY_WEBHOOKS,
            "globToken": all_namespaces.GLOB_TOKEN,
            "strictness": {severity: rank for rank, severity in enumerate(SEVERITIES)},
        },
        "lookedUp": volume_conditions.LOOKED_UP,
        "rbac": rbac.RULES,
        "monitor": {"rules": rbac.MONITOR_RULES, "resources": monitor.RESOURCES},
        "backstop": {
            "actions": backstop.ACTIONS,
            "resourceRules": registration.workload_rules(),
            "validations": [backstop.VALIDATION],
        },
    }
    header = "# Written by `make generate`. Do not edit.\n"
    chart = {
        "apiVersion": "v2",
        "name": "berth",
        "description": "Guards placement in Kubernetes, where pods and volumes may go",
        "type": "application",
        "version": __version__,
        "appVersion": __version__,
        "kubeVersion": ">=1.30.0-0",
    }
    return {
        DEPLOY / "helm/berth/Chart.yaml": header + to_yaml(chart),
        DEPLOY / "kustomize/berth.yaml": header + to_yaml(*render.objects(Options())),
        DEPLOY / "helm/berth/files/generated.yaml": header + to_yaml(for_helm),
        DEPLOY / "helm/berth/files/alerts.yaml": header + to_yaml(yaml.safe_load((DEPLOY / "alerts.yaml").read_text())),
        DEPLOY / "helm/berth/files/dashboard.json": json.dumps(dashboard(), indent=2) + "\n",
        DEPLOY / "helm/berth/values.schema.json": json.dumps(values_schema(), indent=2) + "\n",
        DEPLOY / "helm/berth/README.md": chart_values.page((DEPLOY / "helm/berth/values.yaml").read_text()),
        DOCS / "commands.md": commands.page(),
        DOCS / "policy.md": policy_keys.page((DOCS / "policy.md").read_text()),
    }


if __name__ == "__main__":
    for path, contents in files().items():
        path.write_text(contents)
