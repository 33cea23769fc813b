"""Selectors and pods, in words."""

from collections.abc import Iterable

from webhook.model.paths import listed
from webhook.model.selectors import NodeTerm, Selector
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
    """Whether it is one that has been placed for the same workload, and so has no name that anyone knows."""
    return not pod.obj and (pod.template.made_for, pod.template.namespace) == (template.made_for, template.namespace)


def pods_in_words(pods: Iterable[PodInfo | None], template: TemplateInfo) -> str:
    """By name, and with the workload's own replicas as one."""
    own, others = set(), set()
    for pod in filter(None, pods):
        if is_replica(pod, template):
            own.add(pod.node)
        else:
            others.add(f"{pod} on {pod.node}")
    replicas = [f"its own replica{'s' * (len(own) > 1)} on {listed(sorted(own))}"] if own else []
    return "; ".join(replicas + ([listed(sorted(others))] if others else []))


def with_hints(message: str, hints: list[str]) -> list[str]:
    """The first hint is often the whole answer, so it goes wherever the message goes."""
    return [f"{message}: {hints[0]}", *hints[1:]] if hints else [message]
