"""Works out what a node that does not exist yet would have to be like to take a pod."""

from collections.abc import Iterator
from itertools import islice, product

from webhook.model.satisfiability import contradiction
from webhook.model.selectors import Selector, is_live
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.state.pods import PodInfo

_COMBINATIONS = 4096


def ways_for(cycle: CycleState, pod: PodInfo, given: Selector = ()) -> Iterator[tuple[Selector, Selector]]:
    """Yields each way to meet the node terms of a pod and its volumes, as requirements on labels and on the name.

    `given` is what the node's labels are known to meet.
    """
    choices = [terms for plugin in cycle.implementing(NewNodes) for terms in plugin.node_terms(pod)]
    ways = product(*(list(filter(is_live, terms)) for terms in choices))
    for way in islice(ways, _COMBINATIONS):
        asked = given + tuple(requirement for term in way for requirement in term.expressions)
        named = tuple(requirement for term in way for requirement in term.fields)
        if not contradiction(asked) and not contradiction(named):
            yield asked, named
    if next(ways, None) is not None:  # There are too many combinations to rule them all out.
        yield given, ()
