"""RuntimeClass: the class's overhead, node selector and tolerations."""

from webhook.model.paths import dig, sequence, show, text
from webhook.model.selectors import parse_label_map
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.errors import Refused, Uncertainty
from webhook.scheduling.state.cluster_state import ClusterState


def admit(state: ClusterState, draft: Draft) -> None:
    if not (name := text(draft.spec.get("runtimeClassName"))):
        return
    found, path = state.get("RuntimeClass", name), (*draft.path, "runtimeClassName")
    if found is None and state.complete("RuntimeClass"):
        raise Refused(("runtimeClassName",), f"RuntimeClass {show(name)} does not exist")
    if found is None:
        message = f"RuntimeClass {show(name)} is not in the snapshot; it may add overhead, selectors or tolerations"
        draft.uncertainties.append(Uncertainty(path, message, total=True))
        return
    draft.spec["overhead"] = draft.spec.get("overhead") or dig(found, "overhead", "podFixed")
    draft.added_selector += [
        (path, requirement) for requirement in parse_label_map(dig(found, "scheduling", "nodeSelector")) or ()
    ]
    draft.tolerate(*sequence(dig(found, "scheduling", "tolerations")))
