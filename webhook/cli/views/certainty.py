"""How every report says how sure it is."""

from webhook.model.paths import Obj
from webhook.scheduling.simulate.work import Certainty


def certainty_json(certainty: Certainty, *, at_risk: bool) -> Obj:
    """Where no other order was tried, it is not known whether there is a risk."""
    return {"certainty": certainty, "atRisk": at_risk or (None if certainty == Certainty.UNEXAMINED else False)}


def certainty_words(certainty: Certainty, *, at_risk: bool) -> str:
    if certainty == Certainty.PROVEN:
        return "proven, whatever order Kubernetes chooses"
    if certainty == Certainty.UNEXAMINED and not at_risk:
        return "unexamined: this is the likely answer, and no other order was tried"
    return f"{certainty}: {'another order ended otherwise' if at_risk else 'other orders ended the same'}"
