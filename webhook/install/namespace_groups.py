"""Divides the namespaces by the exemptions whose `namespaceSelector` they meet.

A webhook's conditions cannot read a Namespace's labels. Only its own namespaceSelector can, and that has no "or". So
each group of namespaces gets webhooks of its own. An exemption for `a=1,b=2` gives three groups, which do not overlap
and leave no namespace out: `a!=1`, then `a=1,b!=2`, then `a=1,b=2`. The next exemption divides each of them again.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.errors import BerthError
from webhook.model.selectors import Selector
from webhook.policy.exemptions import Exemption

OPPOSITE = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}
# With more, the registration could outgrow the 256 KiB annotation in which `kubectl apply` keeps a copy of it.
MOST_WEBHOOKS = 20
TOO_MANY_WEBHOOKS = (
    f"the exemptions' namespaceSelectors would need more than {MOST_WEBHOOKS} webhooks. Join some selectors, or set the"
    " anti-affinity failure policy to Ignore and add the backstop"
)


class NamespaceGroup(NamedTuple):
    selector: Selector = ()
    exemptions: tuple[Exemption, ...] = ()  # those whose selector these namespaces meet

    @property
    def is_exempt(self) -> bool:
        """Says whether every request in these namespaces is exempt."""
        return any(not (e.namespaces or e.users or e.groups) for e in self.exemptions)


def divide(exemptions: Iterable[Exemption]) -> list[NamespaceGroup]:
    """Returns the groups, of which the first meets no selector. Raises BerthError if they need too many webhooks."""
    groups = [NamespaceGroup()]
    for exemption in exemptions:
        if exemption.namespace_selector:
            groups = [part for group in groups for part in _parts(group, exemption)]
        if sum(bool(group.exemptions) + (not group.is_exempt) for group in groups) > MOST_WEBHOOKS:
            raise BerthError(TOO_MANY_WEBHOOKS)
    return groups


def _parts(group: NamespaceGroup, exemption: Exemption) -> Iterator[NamespaceGroup]:
    if group.is_exempt:
        yield group
        return
    met = group.selector
    for requirement in exemption.namespace_selector:
        yield NamespaceGroup((*met, requirement._replace(operator=OPPOSITE[requirement.operator])), group.exemptions)
        met = (*met, requirement)
    yield NamespaceGroup(met, (*group.exemptions, exemption))
