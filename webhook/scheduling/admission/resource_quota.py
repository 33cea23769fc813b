"""Works out how many more pods a namespace's ResourceQuotas allow to be created.

What is used is counted from the state's pods and claims, so that it follows a what-if. Whatever the quota's own status
counts beyond those is taken to stay.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from webhook.model.amounts import describe_amount, parse_amount
from webhook.model.cluster import key_of
from webhook.model.paths import Obj, dig, mapping, sequence, show, text
from webhook.model.selectors import Requirement
from webhook.model.sites import PREFERRED, REQUIRED
from webhook.scheduling.errors import Refused
from webhook.scheduling.state.claims import class_name
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.index import unreadable
from webhook.scheduling.state.pods import PodIndex, PodInfo
from webhook.scheduling.state.requests import PODS, Amounts, add_amounts, container_amounts, containers, limits_of
from webhook.scheduling.state.templates import TemplateInfo

KIND = "ResourceQuota"
_ONE = 1000
_COMPUTE = ("cpu", "memory")
_LIMITED = (*_COMPUTE, "ephemeral-storage")
_ALL_PODS = "count/pods"


class Shortage(NamedTuple):
    """Describes the line of a quota that lets the fewest of some pods be created."""

    quota: Obj
    line: str  # its key in `hard`
    hard: int
    used: int
    needed: int  # All of the pods together need this much.
    allowed: int  # So many of the pods can be created.
    hopeless: bool  # they would not all fit if nothing else used it
    other_lines: Sequence["Shortage"] = ()  # These lines of the same quota are short too.

    def describe(self, amount: int) -> str:
        return describe_amount(self.line.rpartition(".")[2], amount)


def require_values(state: ClusterState, template: TemplateInfo) -> None:
    """Raises Refused if a quota on cpu or memory demands a value that a container lacks.

    A pod that has resources of its own is exempt.
    """
    if template.spec.get("resources"):
        return
    for quota in _matching(state, template):
        for line in _hard(quota):
            side, _, resource = _canonical(line).partition(".")
            if resource not in _COMPUTE:
                continue
            for path, container in containers(template.spec):
                if resource not in container_amounts(container, side, path):
                    name, whose = show(quota["metadata"]["name"]), show(container.get("name"))
                    message = f"ResourceQuota {name} has {line}, so container {whose} must set {side}.{resource}"
                    raise Refused((*template.path, *path, "resources"), message, quota=True)


def shortage(state: ClusterState, pods: Sequence[PodInfo], objects: Iterable[str] = ()) -> Shortage | None:
    """Returns the quota's line that keeps some of these pods from being created, or None if all can be.

    The pods are of one template and are not in the state. `objects` are lines of which the whole workload needs one.
    """
    if not pods or not (quotas := list(_matching(state, pods[0].template))):
        return None
    each = [_with_new_claims(state, pod) for pod in pods] if pods[0].mounts else None
    once, found = dict.fromkeys(objects, _ONE), []
    for quota in quotas:
        used, scoped = _used(state, quota), bool(_scopes(quota))
        for line, hard in _hard(quota).items():
            key = _canonical(line)
            if each is None or scoped:
                amounts = [pods[0].template.parsed(usage_of).get(key, 0)] * len(pods)
            else:
                amounts = [usage.get(key, 0) for usage in each]
            amounts[0] += 0 if scoped else once.get(key, 0)
            if (allowed := _how_many(amounts, hard - used.get(key, 0))) < len(pods):
                found.append(Shortage(quota, line, hard, used.get(key, 0), sum(amounts), allowed, sum(amounts) > hard))
    if not found:
        return None
    worst = min(found, key=lambda candidate: (not candidate.hopeless, candidate.allowed))
    others = [other for other in found if other.quota is worst.quota and other is not worst]
    return worst._replace(allowed=min(candidate.allowed for candidate in found), other_lines=others)


def is_limited(state: ClusterState, template: TemplateInfo) -> bool:
    return any(_matching(state, template))


def usage_of(template: TemplateInfo) -> Amounts:
    """Returns what one pod counts for in a quota. A pod that has ended counts only as an object."""
    if template.ended:
        return {_ALL_PODS: _ONE}
    usage = {f"requests.{name}": amount for name, amount in template.requests.items() if name != PODS}
    usage |= {f"limits.{name}": amount for name, amount in limits_of(template.spec).items() if name in _LIMITED}
    return {**usage, PODS: _ONE, _ALL_PODS: _ONE}


def _how_many(amounts: list[int], room: int) -> int:
    for position, amount in enumerate(amounts):
        room -= amount
        if amount and room < 0:  # what asks for none of a resource passes even a quota that is exceeded
            return position
    return len(amounts)


def _canonical(line: str) -> str:
    bare = line in _LIMITED or line.startswith("hugepages-")
    return f"requests.{line}" if bare else line


def _hard(quota: Obj) -> Amounts:
    hard = {}
    for line, written in mapping(dig(quota, "spec", "hard")).items():
        if (amount := parse_amount(written)) is None:
            raise unreadable(KIND, key_of(quota), f"spec.hard.{line}: {show(written)} is not a quantity")
        hard[str(line)] = amount
    return hard


def _used(state: ClusterState, quota: Obj) -> Amounts:
    """Returns what is used of a quota. A terminating pod is left out, since it counts only for its grace period."""
    namespace, name = key_of(quota)
    used = _of_pods(state.pods, quota, terminating=False)
    stored = state.cluster.get(KIND, name, namespace)
    counted = dig(stored, "status", "used") if stored and _scopes(stored) == _scopes(quota) else None
    indexed = _of_pods(state.index.pods, quota, terminating=True)
    if not _scopes(quota) and any("storage" in line or "claims" in line for line in _hard(quota)):
        for claim in state.objects("PersistentVolumeClaim", namespace):
            add_amounts(used, _of_claim(state, claim))
            if key_of(claim) in state.cluster.objects("PersistentVolumeClaim"):
                add_amounts(indexed, _of_claim(state, claim))
        for claim in state.made_claims(namespace):
            add_amounts(used, _of_claim(state, claim))
    status = {_canonical(str(line)): parse_amount(written) or 0 for line, written in mapping(counted).items()}
    add_amounts(used, {key: max(0, amount - indexed.get(key, 0)) for key, amount in status.items()})
    return used


def _of_pods(pods: PodIndex, quota: Obj, *, terminating: bool) -> Amounts:
    total: Amounts = {}
    scopes = _scopes(quota)
    for template in pods.templates(key_of(quota)[0]):
        if (terminating or not template.terminating) and _in_scopes(scopes, template):
            add_amounts(total, template.parsed(usage_of), len(pods.of(template)))
    return total


def _with_new_claims(state: ClusterState, pod: PodInfo) -> Amounts:
    usage = dict(pod.template.parsed(usage_of))
    for mount in pod.mounts:
        if mount.claim_template is not None and not state.claim((pod.template.namespace, mount.claim(pod.name))):
            add_amounts(usage, _of_claim(state, mount.claim_template))
    return usage


def _of_claim(state: ClusterState, claim: Obj) -> Amounts:
    size = parse_amount(dig(claim, "spec", "resources", "requests", "storage")) or 0
    usage = {"persistentvolumeclaims": _ONE, "requests.storage": size}
    by_class = {
        f"{class_name(state, claim)}.storageclass.storage.k8s.io/{key}": amount for key, amount in usage.items()
    }
    return {**usage, **by_class, "count/persistentvolumeclaims": _ONE}


def _matching(state: ClusterState, template: TemplateInfo) -> Iterator[Obj]:
    return (quota for quota in state.objects(KIND, template.namespace) if _in_scopes(_scopes(quota), template))


def _scopes(quota: Obj) -> list[Requirement]:
    selectors = sequence(dig(quota, "spec", "scopeSelector", "matchExpressions"))
    return [Requirement(text(name), "Exists") for name in sequence(dig(quota, "spec", "scopes"))] + [
        Requirement(
            text(dig(selector, "scopeName")),
            text(dig(selector, "operator")),
            tuple(map(text, sequence(dig(selector, "values")))),
        )
        for selector in selectors
    ]


def _in_scopes(scopes: list[Requirement], template: TemplateInfo) -> bool:
    for scope in scopes:
        if scope.key == "PriorityClass":
            if not scope.well_formed or not scope.accepts(text(template.spec.get("priorityClassName")) or None):
                return False
        elif scope.key not in template.parsed(_plain_scopes):
            return False
    return True


def _plain_scopes(template: TemplateInfo) -> set[str]:

    scopes = {"NotBestEffort" if _asks_for_compute(template) else "BestEffort"}
    scopes.add("NotTerminating" if template.spec.get("activeDeadlineSeconds") is None else "Terminating")
    if any(map(_crosses_namespaces, _pod_terms(template.spec.get("affinity")))):
        scopes.add("CrossNamespacePodAffinity")
    return scopes


def _asks_for_compute(template: TemplateInfo) -> bool:
    """Says whether anything asks for cpu or memory, which is what takes a pod out of the class BestEffort."""
    holders = [((), template.spec), *containers(template.spec)]
    asked = (container_amounts(holder, side, path) for path, holder in holders for side in ("requests", "limits"))
    return any(amounts.get(resource) for amounts in asked for resource in _COMPUTE)


def _pod_terms(affinity: Any) -> Iterator[Any]:
    for role in ("podAffinity", "podAntiAffinity"):
        yield from sequence(dig(affinity, role, REQUIRED))
        yield from (dig(item, "podAffinityTerm") for item in sequence(dig(affinity, role, PREFERRED)))


def _crosses_namespaces(term: Any) -> bool:
    return bool(dig(term, "namespaces")) or dig(term, "namespaceSelector") is not None
