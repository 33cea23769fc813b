"""Models the Priority plugin, which sets a pod's priority and preemptionPolicy from its PriorityClass."""

from difflib import get_close_matches

from webhook.model.paths import Obj, show, text
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.errors import Refused, Suggestion
from webhook.scheduling.state.cluster_state import ClusterState

_KIND, _FIELD = "PriorityClass", "priorityClassName"
_BUILT_IN = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_DEFAULT_POLICY = "PreemptLowerPriority"


def admit(state: ClusterState, draft: Draft) -> None:
    spec, name = draft.spec, text(draft.spec.get(_FIELD))
    found = class_named(state, name) if name else _default_class(state)
    if found is None and state.lacks_class(_KIND, name):
        raise _missing(state, name)
    if found is None or (not found and not state.listed(_KIND)):
        _without_classes(state, draft, name)
        return
    computed = {"priority": _value(found), "preemptionPolicy": found.get("preemptionPolicy") or _DEFAULT_POLICY}
    for field, value in computed.items():
        if spec.get(field) not in (None, value) and (found or field == "priority"):
            source = f"PriorityClass {show(found['metadata']['name'])}" if found else "having no PriorityClass"
            suggestion = Suggestion(f"remove {field}, which only a PriorityClass may set", (field,), None)
            raise Refused(
                (field,),
                f"{field} is {show(spec[field])}, and {source} makes it {show(value)}",
                suggestions=[suggestion],
            )
    draft.spec = {**computed, **{key: value for key, value in spec.items() if value is not None}}
    if found:
        draft.spec[_FIELD] = found["metadata"]["name"]  # a quota's scope sees the default class too


def class_named(state: ClusterState, name: str) -> Obj | None:
    if name in _BUILT_IN:
        return {"metadata": {"name": name}, "value": _BUILT_IN[name]}
    return state.get(_KIND, name)


def _value(priority_class: Obj) -> int:
    value = priority_class.get("value")
    return value if type(value) is int else 0


def _default_class(state: ClusterState) -> Obj:
    """Returns the default PriorityClass, the lowest if there are several, or an empty mapping if there is none."""
    return min(
        (priority_class for priority_class in state.objects(_KIND) if priority_class.get("globalDefault") is True),
        key=_value,
        default={},
    )


def _missing(state: ClusterState, name: str) -> Refused:
    names = [*(priority_class["metadata"]["name"] for priority_class in state.objects(_KIND)), *_BUILT_IN]
    suggestions = [
        Suggestion(f"set {_FIELD}: {close}", (_FIELD,), close) for close in get_close_matches(name, names, 1, 0.75)
    ]
    created = {"apiVersion": "scheduling.k8s.io/v1", "kind": _KIND, "metadata": {"name": name}, "value": 0}
    suggestions.append(Suggestion(f"create the PriorityClass {show(name)}", put=created))
    message = f"PriorityClass {show(name)} does not exist, so no pod is created"
    return Refused((_FIELD,), message, suggestions=suggestions)


def _without_classes(state: ClusterState, draft: Draft, name: str) -> None:
    """Takes the priority from running pods of the same class, for when PriorityClasses were not read."""
    if not name:
        return
    alike = (
        template
        for template in state.index.pods.templates()
        if template.spec.get(_FIELD) == name and "priority" in template.spec
    )
    if (other := next(alike, None)) is not None:
        draft.spec |= {"priority": other.priority, "preemptionPolicy": other.spec.get("preemptionPolicy")}
    taken = "is that of the running pods of that class" if other else "is not known"
    draft.notes.append(
        f"PriorityClass {show(name)} is not in the snapshot, which does not list that kind, so its priority {taken}. "
        "If it does not exist, no pod is created."
    )
