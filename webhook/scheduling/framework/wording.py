"""Puts selectors and pods into words."""

from collections.abc import Callable, Iterable, Sequence

from webhook.model.paths import count, listed
from webhook.model.selectors import NodeTerm, Selector
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo


def spelled(selector: Selector | None) -> str:
    if not selector:
        return "nothing" if selector is None else "any labels"
    plain = (f"{r.key}={r.values[0]}" if r.operator == "In" and len(r.values) == 1 else str(r) for r in selector)
    words = ", ".join(plain)
    return words if len(words) <= 200 else words[:200] + "..."


def spelled_terms(terms: Iterable[NodeTerm]) -> str:
    words = [spelled(term.expressions + term.fields) if not term.empty else "(an empty term)" for term in terms]
    return " or ".join(words[:4]) + (" or ..." if len(words) > 4 else "")


def is_replica(pod: PodInfo, template: TemplateInfo) -> bool:
    """Says whether a pod is a placed replica of the same workload, and so has no name that anyone knows."""
    return not pod.obj and (pod.template.made_for, pod.template.namespace) == (template.made_for, template.namespace)


def pods_in_words(pods: Iterable[PodInfo | None], cycle: Handle) -> str:
    """Names the pods, with the workload's own replicas as one."""
    own, others = set(), {}
    for pod in filter(None, pods):
        if is_replica(pod, cycle.template):
            own.add(pod.node)
        else:
            others[_on_its_node(pod)] = pod
    replicas = [f"its own replica{'s' * (len(own) > 1)} on {listed(sorted(own))}"] if own else []
    named = pods_named(cycle.state, cycle.template, [others[words] for words in sorted(others)], _on_its_node)
    return "; ".join(filter(None, [*replicas, named]))


def pods_named(
    state: ClusterState, subject: TemplateInfo, pods: Sequence[PodInfo], words: Callable[[PodInfo], str], most: int = 3
) -> str:
    """Lists pods in a message about the `subject`. Those that it may not name are only counted."""
    shown = [pod for pod in pods if state.may_name(pod.template, subject.namespace)]
    hidden = [f"{count(len(pods) - len(shown), 'pod')} of other namespaces"] * (len(shown) < len(pods))
    return ", and ".join(filter(None, [listed(list(map(words, shown)), most), *hidden]))


def _on_its_node(pod: PodInfo) -> str:
    return f"{pod} on {pod.node}"


def with_hints(message: str, hints: list[str]) -> list[str]:
    """Joins the first hint to the message, since it is often the whole answer. Other hints follow as details."""
    return [f"{message}: {hints[0]}", *hints[1:]] if hints else [message]
