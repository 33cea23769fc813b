"""The ports that a pod holds on its node, defaulted as the API server does for hostNetwork."""

from typing import NamedTuple

from webhook.model.paths import Path, dig, sequence, show, text
from webhook.scheduling.errors import Refused
from webhook.scheduling.state.requests import containers, keeps_running
from webhook.scheduling.state.templates import TemplateInfo

_ANY_ADDRESS = "0.0.0.0"


class Port(NamedTuple):
    """A port that a pod holds on its node."""

    number: int
    protocol: str
    address: str
    path: Path  # from the pod's spec

    def clashes(self, other: "Port") -> bool:
        shared = self.address == other.address or _ANY_ADDRESS in (self.address, other.address)
        return shared and self.number == other.number and self.protocol == other.protocol


def host_ports(template: TemplateInfo) -> list[Port]:
    found = []
    for path, container in containers(template.spec):
        if not keeps_running(path, container):
            continue
        for i, port in enumerate(sequence(container.get("ports"))):
            implied = template.spec.get("hostNetwork") is True and not dig(port, "hostPort")
            field = "containerPort" if implied else "hostPort"
            number, at = dig(port, field), (*path, "ports", i, field)
            if number is not None and type(number) is not int:
                raise Refused((*template.path, *at), f"must be a number, not {show(number)}")
            if number:
                protocol, address = text(port.get("protocol")) or "TCP", text(port.get("hostIP")) or _ANY_ADDRESS
                found.append(Port(number, protocol, address, at))
    return found
