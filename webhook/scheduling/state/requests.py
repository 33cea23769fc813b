"""A pod's resources, as the API server defaults them and the scheduler sums them."""

from collections.abc import Iterator
from typing import Any

from webhook.model.amounts import parse_amount
from webhook.model.paths import Obj, Path, dig, mapping, sequence, show
from webhook.scheduling.errors import Refused

Amounts = dict[str, int]  # in thousandths

PODS = "pods"
_STATUSES = ("containerStatuses", "initContainerStatuses")


def requests_of(spec: Obj, resize: Obj | None = None) -> Amounts:
    """None is zero, and "pods" is always among them. Paths in a Refused start at the spec.

    `resize` is the part of a pod's status that says what its node holds for it.
    """
    resize = resize or {}
    total = _largest_sum(spec, resize) if resize.get("bySums") else _containers_sum(spec, "requests", resize)
    whole = mapping(spec.get("resources"))
    limits = amounts(whole.get("limits"), ("resources", "limits"))
    # A pod-level limit stands in for a request only where no container makes one; huge pages are never overcommitted.
    total |= {name: amount for name, amount in limits.items() if name not in total or name.startswith("hugepages-")}
    if pod_level := amounts(whole.get("requests"), ("resources", "requests")):
        total |= _held(pod_level, resize, resize)
    add_amounts(total, amounts(spec.get("overhead"), ("overhead",)))
    total[PODS] = 1000
    return {name: rounded(name, amount) for name, amount in total.items() if amount}


def limits_of(spec: Obj) -> Amounts:
    """Summed as the requests are. Overhead adds only to a limit that is set."""
    total = _containers_sum(spec, "limits", {}) | amounts(dig(spec, "resources", "limits"), ("resources", "limits"))
    add_amounts(total, {name: n for name, n in amounts(spec.get("overhead"), ("overhead",)).items() if total.get(name)})
    return total


def rounded(resource: str, amount: int) -> int:
    """The scheduler counts all but CPU in whole units."""
    return amount if resource == "cpu" else -(-amount // 1000) * 1000


def is_extended(resource: str) -> bool:
    return "/" in resource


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


def add_amounts(total: Amounts, more: Amounts, times: int = 1) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + times * amount


def containers(spec: Obj) -> Iterator[tuple[Path, Obj]]:
    for field in ("initContainers", "containers"):
        if not isinstance(spec.get(field), list | None):
            raise Refused((field,), f"must be a list, not {show(spec[field])}")
        yield from (((field, i), mapping(item)) for i, item in enumerate(sequence(spec.get(field))))


def container_amounts(container: Obj, side: str, path: Path) -> Amounts:
    """Its "limits" or its "requests". A limit stands in for a request that is missing."""
    resources = mapping(container.get("resources"))
    limits = amounts(resources.get("limits"), (*path, "resources", "limits"))
    return limits if side == "limits" else limits | amounts(resources.get("requests"), (*path, "resources", "requests"))


def keeps_running(path: Path, container: Obj) -> bool:
    return path[0] == "containers" or container.get("restartPolicy") == "Always"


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


def _largest_sum(spec: Obj, resize: Obj) -> Amounts:
    """Returns the largest of what the pod asks for, what its node has allocated, and what its containers have."""
    total = {} if resize.get("infeasible") else _containers_sum(spec, "requests", {})
    if resize.get("allocatedResources") and dig(resize, "resources", "requests"):
        return _held(total, resize, resize)
    statuses = {dig(status, "name"): status for field in _STATUSES for status in sequence(resize.get(field))}
    for fields in ([("allocatedResources",)], [("resources", "requests"), ("allocatedResources",)]):
        lists: dict[str, list[Obj]] = {}
        for path, container in containers(spec):
            held = next(filter(None, (dig(statuses.get(container.get("name")), *field) for field in fields)), None)
            resized = {**container, "resources": {"requests": held}} if held or resize.get("infeasible") else container
            lists.setdefault(str(path[0]), []).append(resized)
        _raise(total, _containers_sum(lists, "requests", {}))
    return total


def _containers_sum(spec: Obj, side: str, resize: Obj) -> Amounts:
    running: Amounts = {}  # sidecars so far, and at last the main containers too
    peak: Amounts = {}  # while any one init container runs
    statuses = [status for field in _STATUSES for status in sequence(resize.get(field))]
    for path, container in containers(spec):
        wanted = container_amounts(container, side, path)
        if keeps_running(path, container):
            status: Obj = next((entry for entry in statuses if dig(entry, "name") == container.get("name")), {})
            add_amounts(running, _held(wanted, status, resize))
        else:
            add_amounts(wanted, running)
            _raise(peak, wanted)
    _raise(running, peak)
    return running


def _held(wanted: Amounts, status: Obj, resize: Obj) -> Amounts:
    """During a resize in place, the node holds the larger of the old and the new request."""
    if status.get("resources") is None:
        return wanted
    held = {} if resize.get("infeasible") else wanted
    _raise(held, amounts(dig(status, "resources", "requests"), ()))
    _raise(held, amounts(status.get("allocatedResources"), ()))
    return held


def _raise(total: Amounts, other: Amounts) -> None:
    for name, amount in other.items():
        total[name] = max(total.get(name, 0), amount)
