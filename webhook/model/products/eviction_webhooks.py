"""Lists the known webhooks on pods/eviction. Most are asked about every pod, and care about only a few."""

from collections.abc import Callable
from typing import NamedTuple

from webhook.model.eviction_hooks import EvictionHook
from webhook.model.selectors import Labels


class EvictionWebhook(NamedTuple):
    name: str
    name_part: str  # This is part of the name of the webhook or of its configuration.
    concerns: Callable[[Labels], bool]  # it lets every other pod go
    behaviour: str
    moves_pods: bool = False  # it has its operator move the pod, whatever a budget allows
    migrates: bool = False  # it does so only if a copy can first start on another node, with the same volumes
    note: str = ""  # This is shown once if the webhook is asked about pods that it normally lets go.


def _is_kafka(labels: Labels) -> bool:
    is_server = labels.get("strimzi.io/name", "").endswith(("-kafka", "-zookeeper"))
    return is_server and labels.get("strimzi.io/kind") == "Kafka"


WEBHOOKS = (
    # strimzi/drain-cleaner: src/main/java/io/strimzi/ValidatingWebhook.java
    EvictionWebhook(
        "Strimzi's Drain Cleaner",
        "drain-cleaner",
        _is_kafka,
        "It refuses the eviction, and has Strimzi restart the pod once Kafka can spare it. kubectl stops at that "
        "refusal, so drain again until the pod has moved. For a tool that gives up, use its legacy mode.",
        moves_pods=True,
    ),
    # kubevirt/kubevirt: docs/handling-eviction-requests.md
    EvictionWebhook(
        "KubeVirt's eviction interceptor",
        "eviction-interceptor.kubevirt.io",
        lambda labels: labels.get("kubevirt.io") in ("virt-launcher", "hotplug-disk"),
        "Where the virtual machine's evictionStrategy asks for it, it refuses the eviction and migrates the machine. "
        "The drain hangs if that live migration fails.",
        moves_pods=True,
        migrates=True,
    ),
    # open-policy-agent/gatekeeper: pkg/webhook/policy.go
    EvictionWebhook(
        "Gatekeeper",
        "validation.gatekeeper.sh",
        lambda _: False,
        "",
        note="Gatekeeper is asked about evictions. Its constraints were not read, and are taken to refuse none.",
    ),
)


def known_webhook(hook: EvictionHook) -> EvictionWebhook | None:
    names = (hook.name, hook.webhook) if hook.webhook else ()
    return next((entry for entry in WEBHOOKS if any(entry.name_part in name for name in names)), None)
