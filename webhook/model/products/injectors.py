"""Lists the known mutating webhooks that add containers to pods."""

from typing import NamedTuple

_SIZES = (("requests", "cpu"), ("requests", "memory"), ("limits", "cpu"), ("limits", "memory"))
_ON, _OFF = ("enabled", "true", "ingress"), ("disabled", "false")


class Injector(NamedTuple):
    name: str
    containers: tuple[str, ...]  # the sidecar first, and then any init containers
    pod_switch: str  # a label or an annotation of the pod
    namespace_switch: str = ""  # the same for its namespace, which counts where the pod has none
    # This label, on the pod or its namespace and with any value, also switches the injector on.
    revision_label: str = ""
    size_annotations: tuple[str, ...] = ()  # in the order of _SIZES
    namespace_may_refuse: bool = False  # The namespace can switch it off even for a pod that asks for it.

    @property
    def sizes(self) -> dict[tuple[str, str], str]:
        """Returns the pod's annotation for each of the sidecar's requests and limits."""
        return dict(zip(_SIZES, self.size_annotations, strict=False))

    def switch(self, pod: dict[str, str], namespace: dict[str, str]) -> bool | None:
        """Says whether these labels and annotations switch it on or off. It returns None if they say nothing."""
        values = [str(pod.get(self.pod_switch)).lower(), str(namespace.get(self.namespace_switch)).lower()]
        if self.namespace_may_refuse and values[1] in _OFF:
            return False
        said = next((value in _ON for value in values if value in (*_ON, *_OFF)), None)
        return True if said is None and self.revision_label in {**namespace, **pod} else said


def _prefixed(prefix: str, *names: str) -> tuple[str, ...]:
    return tuple(prefix + name for name in names)


INJECTORS = (
    Injector(  # istio/api, annotation/annotations.yaml
        "Istio",
        ("istio-proxy", "istio-init", "istio-validation"),
        "sidecar.istio.io/inject",
        "istio-injection",
        "istio.io/rev",
        _prefixed("sidecar.istio.io/proxy", "CPU", "Memory", "CPULimit", "MemoryLimit"),
        namespace_may_refuse=True,
    ),
    Injector(  # linkerd/linkerd2, pkg/k8s/labels.go
        "Linkerd",
        ("linkerd-proxy", "linkerd-init", "linkerd-network-validator"),
        "linkerd.io/inject",
        "linkerd.io/inject",
        size_annotations=_prefixed(
            "config.linkerd.io/proxy-", "cpu-request", "memory-request", "cpu-limit", "memory-limit"
        ),
    ),
    Injector(  # dapr/dapr, pkg/injector/annotations
        "Dapr",
        ("daprd",),
        "dapr.io/enabled",
        size_annotations=_prefixed("dapr.io/sidecar-", "cpu-request", "memory-request", "cpu-limit", "memory-limit"),
    ),
    Injector(  # hashicorp/vault-k8s, agent-inject/agent
        "Vault's agent injector",
        ("vault-agent", "vault-agent-init"),
        "vault.hashicorp.com/agent-inject",
        size_annotations=_prefixed(
            "vault.hashicorp.com/agent-", "requests-cpu", "requests-mem", "limits-cpu", "limits-mem"
        ),
    ),
)
BY_CONTAINER = {container: injector for injector in INJECTORS for container in injector.containers}
SWITCHES = tuple(dict.fromkeys(key for injector in INJECTORS for key in injector[2:4] if key))
TEMPLATE_ANNOTATIONS = (*SWITCHES, *(key for injector in INJECTORS for key in injector.size_annotations))
