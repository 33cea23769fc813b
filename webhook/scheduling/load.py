"""What a pod takes from its node: resources, as the API server defaults and the scheduler sums them, and host ports."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from webhook.model.amounts import parse_amount
from webhook.model.paths import Obj, Path, dig, mapping, sequence, show, text
from webhook.scheduling.faults import Refused

Amounts = dict[str, int]  # in thousandths

PODS = "pods"
_ANY_ADDRESS = "0.0.0.0"


class Port(NamedTuple):
    number: int
    protocol: str
    address: str
    path: Path  # from the pod's spec

    def clashes(self, other: "Port") -> bool:
        shared = self.address == other.address or _ANY_ADDRESS in (self.address, other.address)
        return shared and self.number == other.number and self.protocol == other.protocol


class Load(NamedTuple):
    requests: tuple[tuple[str, int], ...]  # none is zero, and "pods" is always among them
    ports: tuple[Port, ...]


def load_of(spec: Obj, status: Obj | None = None, defaults: Mapping[str, int] | None = None) -> Load:
    """`defaults` are a LimitRange's. Paths in a Refused start at the spec."""
    total = _containers_sum(spec, status or {}, defaults or {})
    whole = mapping(spec.get("resources"))
    limits = amounts(whole.get("limits"), ("resources", "limits"))
    # A pod-level limit stands in for a request only where no container makes one; huge pages are never overcommitted.
    total |= {name: amount for name, amount in limits.items() if name not in total or name.startswith("hugepages-")}
    total |= amounts(whole.get("requests"), ("resources", "requests"))
    _add(total, amounts(spec.get("overhead"), ("overhead",)))
    total[PODS] = 1000
    return Load(tuple((name, rounded(name, amount)) for name, amount in total.items() if amount), tuple(_ports(spec)))


def rounded(resource: str, amount: int) -> int:
    """The scheduler counts all but CPU in whole units."""
    return amount if resource == "cpu" else -(-amount // 1000) * 1000


def amounts(value: Any, path: Path) -> Amounts:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise Refused(path, f"must be a mapping of resources to quantities, not {show(value)}")
    parsed = {}
    for name, written in value.items():
        amount = parse_amount(written)
        if amount is None:
            raise Refused((*path, str(name)), f"{show(written)} is not a quantity such as 500m, 2 or 1Gi")
        parsed[str(name)] = amount
    return parsed


def containers(spec: Obj) -> Iterator[tuple[Path, Obj]]:
    for field in ("initContainers", "containers"):
        if not isinstance(spec.get(field), list | None):
            raise Refused((field,), f"must be a list, not {show(spec[field])}")
        yield from (((field, i), mapping(item)) for i, item in enumerate(sequence(spec.get(field))))


def largest_request(spec: Obj, resource: str) -> Path:
    """Where the most of a resource is asked for."""
    best: list[tuple[int, Path]] = [(parse_amount(dig(spec, "overhead", resource)) or 0, ("overhead", resource))]
    for path, holder in ((), spec), *containers(spec):
        for side in ("requests", "limits"):
            if (written := dig(holder, "resources", side, resource)) is not None:
                best.append((parse_amount(written) or 0, (*path, "resources", side, resource)))
                break
    amount, path = max(best, key=lambda entry: entry[0])
    return path if amount else ("containers",)


def _containers_sum(spec: Obj, status: Obj, defaults: Mapping[str, int]) -> Amounts:
    running: Amounts = {}  # sidecars so far, and at last the main containers too
    peak: Amounts = {}  # while any one init container runs
    for path, container in containers(spec):
        resources = mapping(container.get("resources"))
        wanted = {
            **defaults,
            **amounts(resources.get("limits"), (*path, "resources", "limits")),
            **amounts(resources.get("requests"), (*path, "resources", "requests")),
        }
        if _keeps_running(path, container):
            _add(running, _resized(wanted, container, status))
        else:
            _add(wanted, running)
            _raise(peak, wanted)
    _raise(running, peak)
    return running


def _resized(wanted: Amounts, container: Obj, status: Obj) -> Amounts:
    """During a resize in place, the node holds the larger of the old and the new request."""
    for state in (*sequence(status.get("containerStatuses")), *sequence(status.get("initContainerStatuses"))):
        if dig(state, "name") == container.get("name") and dig(state, "resources") is not None:
            conditions = [(dig(c, "type"), dig(c, "reason")) for c in sequence(status.get("conditions"))]
            held = {} if ("PodResizePending", "Infeasible") in conditions else wanted
            _raise(held, amounts(dig(state, "resources", "requests"), ()))
            _raise(held, amounts(state.get("allocatedResources"), ()))
            return held
    return wanted


def _keeps_running(path: Path, container: Obj) -> bool:
    return path[0] == "containers" or container.get("restartPolicy") == "Always"


def _add(total: Amounts, more: Amounts) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def _raise(total: Amounts, other: Amounts) -> None:
    for name, amount in other.items():
        total[name] = max(total.get(name, 0), amount)


def _ports(spec: Obj) -> Iterator[Port]:
    for path, container in containers(spec):
        for i, port in enumerate(sequence(container.get("ports")) if _keeps_running(path, container) else ()):
            field = "containerPort" if spec.get("hostNetwork") is True and not dig(port, "hostPort") else "hostPort"
            number, at = dig(port, field), (*path, "ports", i, field)
            if number is not None and type(number) is not int:
                raise Refused(at, f"must be a number, not {show(number)}")
            if number:
                yield Port(number, text(port.get("protocol")) or "TCP", text(port.get("hostIP")) or _ANY_ADDRESS, at)
