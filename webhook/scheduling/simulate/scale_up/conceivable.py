"""What a node that does not exist yet would have to be like for a pod."""

from collections.abc import Iterator
from itertools import islice, product

from webhook.model.satisfiability import contradiction
from webhook.model.selectors import Selector, is_live
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.state.pods import PodInfo

_COMBINATIONS = 4096


def ways_for(cycle: CycleState, pod: PodInfo, given: Selector = ()) -> Iterator[tuple[Selector, Selector]]:
    """Each way to meet the pod's and its volumes' node terms: what it asks of labels, and of the node's name.

    `given` is what the node's labels are known to meet.
    """
    choices = [terms for plugin in cycle.implementing(NewNodes) for terms in plugin.node_terms(pod)]
    ways = product(*(list(filter(is_live, terms)) for terms in choices))
    for way in islice(ways, _COMBINATIONS):
        asked = given + tuple(requirement for term in way for requirement in term.expressions)
        named = tuple(requirement for term in way for requirement in term.fields)
        if not contradiction(asked) and not contradiction(named):
            yield asked, named
    if next(ways, None) is not None:  # too many to rule out
        yield given, ()
