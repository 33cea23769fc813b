"""Models LimitRanger, which gives containers a namespace's default resources and enforces its bounds."""

from collections.abc import Iterator

from webhook.model.amounts import describe_amount
from webhook.model.paths import Obj, Path, dig, mapping, sequence, show
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.errors import Refused
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.requests import Amounts, amounts, container_amounts, containers, limits_of, requests_of


def admit(state: ClusterState, draft: Draft) -> None:
    if not state.objects("LimitRange", draft.namespace):
        return
    _add_defaults(state, draft)
    for path, container in containers(draft.spec):
        requests, limits = (container_amounts(container, side, path) for side in ("requests", "limits"))
        for resource, limit in limits.items():
            if requests[resource] > limit:
                asked, most = (describe_amount(resource, amount) for amount in (requests[resource], limit))
                message = f"with a LimitRange's defaults, it requests {asked} of {resource}, above its limit of {most}"
                raise Refused((*path, "resources"), message)
        for name, item in _items(state, draft.namespace, "Container"):
            _enforce(name, item, requests, limits, (*path, "resources"))
    for name, item in _items(state, draft.namespace, "Pod"):
        _enforce(name, item, requests_of(draft.spec), limits_of(draft.spec), ("containers",))


def _add_defaults(state: ClusterState, draft: Draft) -> None:
    requests: Obj = {}
    limits: Obj = {}
    for _, item in _items(state, draft.namespace, "Container"):
        # The API server fills these in from each other when it stores a LimitRange.
        default = mapping(item.get("max")) | mapping(item.get("default"))
        limits = default | limits
        requests = mapping(item.get("min")) | default | mapping(item.get("defaultRequest")) | requests
    defaulted: Obj = {"initContainers": [], "containers": []}
    for path, container in containers(draft.spec):
        container_amounts(container, "requests", path)  # This refuses anything but a mapping of quantities.
        own_limits, own_requests = (mapping(dig(container, "resources", side)) for side in ("limits", "requests"))
        resources = {"limits": limits | own_limits, "requests": requests | own_limits | own_requests}
        defaulted[str(path[0])].append({**container, "resources": resources})
    draft.spec |= defaulted


def _enforce(name: str, item: Obj, requests: Amounts, limits: Amounts, path: Path) -> None:
    def refuse(demand: str) -> Refused:
        return Refused(path, f"LimitRange {show(name)} demands {demand} of each {item['type'].lower()}")

    for resource, least in amounts(item.get("min"), path).items():
        if min(requests.get(resource, -1), limits.get(resource, least)) < least:
            raise refuse(f"a request of at least {describe_amount(resource, least)} of {resource}")
    for resource, most in amounts(item.get("max"), path).items():
        if resource not in limits or max(limits[resource], requests.get(resource, 0)) > most:
            raise refuse(f"a limit of at most {describe_amount(resource, most)} of {resource}")
    for resource, ratio in amounts(item.get("maxLimitRequestRatio"), path).items():
        request, limit = requests.get(resource), limits.get(resource)
        if not request or not limit or limit * 1000 > ratio * request:
            raise refuse(f"a {resource} limit of at most {ratio / 1000:g} times the request")


def _items(state: ClusterState, namespace: str, type_: str) -> Iterator[tuple[str, Obj]]:
    """Yields a namespace's limits of one type, each with the name of its LimitRange."""
    for limit_range in state.objects("LimitRange", namespace):
        for item in sequence(dig(limit_range, "spec", "limits")):
            if dig(item, "type") == type_:
                yield limit_range["metadata"]["name"], item
