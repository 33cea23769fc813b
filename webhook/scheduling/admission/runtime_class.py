"""Models the RuntimeClass plugin, which adds the class's overhead, node selector and tolerations."""

from difflib import get_close_matches

from webhook.model.paths import dig, sequence, show, text
from webhook.model.selectors import parse_label_map
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.errors import Refused, Suggestion, Uncertainty
from webhook.scheduling.state.cluster_state import ClusterState


def admit(state: ClusterState, draft: Draft) -> None:
    if not (name := text(draft.spec.get("runtimeClassName"))):
        return
    found, path = state.get("RuntimeClass", name), (*draft.path, "runtimeClassName")
    if found is None and state.lacks_class("RuntimeClass", name):
        raise _missing(state, name)
    if found is None:
        message = f"RuntimeClass {show(name)} is not in the snapshot; it may add overhead, selectors or tolerations"
        draft.uncertainties.append(Uncertainty(path, message, total=True))
        return
    draft.spec["overhead"] = draft.spec.get("overhead") or dig(found, "overhead", "podFixed")
    draft.added_selector += [
        (path, requirement) for requirement in parse_label_map(dig(found, "scheduling", "nodeSelector")) or ()
    ]
    draft.tolerate(*sequence(dig(found, "scheduling", "tolerations")))


def _missing(state: ClusterState, name: str) -> Refused:
    handlers = {obj["metadata"]["name"]: obj.get("handler") for obj in state.objects("RuntimeClass")}
    with_handler = [other for other, handler in handlers.items() if handler == name]
    message = f"RuntimeClass {show(name)} does not exist"
    if with_handler:
        message += f"; that is the handler of RuntimeClass {show(with_handler[0])}"
    meant = with_handler[:1] or get_close_matches(name, handlers, 1, 0.75)
    suggestions = [Suggestion(f"set runtimeClassName: {other}", ("runtimeClassName",), other) for other in meant]
    created = {"kind": "RuntimeClass", "metadata": {"name": name}, "handler": name}
    suggestions.append(
        Suggestion(f"create the RuntimeClass {show(name)}, if the nodes have such a runtime", put=created)
    )
    return Refused(("runtimeClassName",), message, suggestions=suggestions)
