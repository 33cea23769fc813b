"""The all-namespaces rule as CEL, for the registration that fails closed and for the backstop.

An expression that runs past the API server's cost limit fails, and both users then refuse the request. So whatever
must get through at any size is tested first: no terms, an excused requester, terms that an update leaves alone.
"""

import json
import re
from collections.abc import Iterable

from webhook.engine import CONTROLLERS
from webhook.install import conditions
from webhook.model.findings import SEVERITIES
from webhook.model.labels import NAMESPACE_NAME
from webhook.model.revisions import IN_TERMS, TO_TERMS
from webhook.model.sites import REQUIRED
from webhook.policy import Policy
from webhook.policy.exemptions import Exemption
from webhook.rules.checks.anti_affinity import ALL_NAMESPACES

RULE = ALL_NAMESPACES.name
GLOB_TOKEN = r"(?s)\[(?:!?\]|![^\]]|[^!\]])[^\]]*\]|."  # a character class, or one character


def _terms(root: str) -> str:
    return f"({conditions.pod_of(f'dyn({root})')}).?spec.affinity.podAntiAffinity.{REQUIRED}.orValue([])"


def _revision_terms() -> str:
    """A revision's data may have any shape, and an error here would refuse it, so each step's type is tested."""
    paths = [".".join(("dyn(object).data", *TO_TERMS[:depth])) for depth in range(len(TO_TERMS) + 1)]
    typed = [f"has({path}) && type({path}) == {'list' if path == paths[-1] else 'map'}" for path in paths]
    return f"{' && '.join(typed)} ? {paths[-1]} : []"


def _has_key_in_another_case() -> str:
    """The same test as `model.revisions.keys_in_another_case`."""
    respelt = f"k.matches('(?i)^({'|'.join(IN_TERMS)})$') && !(k in {json.dumps(IN_TERMS)})"
    parts = (
        "has(t.namespaceSelector) && t.namespaceSelector != null"
        " ? [t, t.namespaceSelector] + t.namespaceSelector.?matchExpressions.orValue([]) : [t]"
    )
    names = [f"k{depth}" for depth in range(len(TO_TERMS))]
    values = ["dyn(object).data" + "".join(f"[{name}]" for name in names[:depth]) for depth in range(len(names) + 1)]
    test = (
        f"type({values[-1]}) == list && {values[-1]}.exists(t, [{', '.join(names)}] != {json.dumps(TO_TERMS)}"
        f" || ({parts}).exists(part, part.exists(k, {respelt})))"
    )
    for name, key, value in reversed(list(zip(names, TO_TERMS, values, strict=False))):
        test = f"type({value}) == map && {value}.exists({name}, {name}.matches('(?i)^{key}$') && {test})"
    return f"has(dyn(object).data) && {test}"


def _offending_keys(terms: str) -> str:
    stranger_meets = f"e.operator == 'NotIn' || e.operator == (e.key == '{NAMESPACE_NAME}' ? 'Exists' : 'DoesNotExist')"
    return (
        f"{terms}.filter(t, has(t.namespaceSelector) && t.namespaceSelector != null"
        " && has(t.labelSelector) && !(t.topologyKey in %(nodeKeys)s)"
        " && size(t.namespaceSelector.?matchLabels.orValue({})) == 0"
        f" && t.namespaceSelector.?matchExpressions.orValue([]).all(e, {stranger_meets})).map(t, t.topologyKey)"
    )


def _let(name: str, value: str, body: str) -> str:
    """matchConditions have no variables."""
    return f"[{value}].map({name}, {body})[0]"


_BY_CONTROLLER = (
    f"request.operation == 'CREATE' && request.kind.kind in {json.dumps(CONTROLLERS)}"
    "[?request.userInfo.username].orValue([])"
)
_EXEMPT = (
    "%(exemptions)s.exists(e, (e.namespaces == '' || request.namespace.matches(e.namespaces))"
    " && (e.users + e.groups == '' || e.users != '' && request.userInfo.username.matches(e.users)"
    " || e.groups != '' && request.userInfo.?groups.orValue([]).exists(g, g.matches(e.groups))))"
)
_EXCUSED = f"%(warnsControllers)s && {_BY_CONTROLLER} || {conditions.IS_REVISION} && {conditions.BY_REVISION_WRITER}"
_DISGUISED = f"{conditions.IS_REVISION} && {_has_key_in_another_case()}"
_MORE_THAN_BEFORE = (
    "keys == oldKeys ? [] : keys.filter(k, !(k in oldKeys)"
    " || size(keys.filter(o, o == k)) > size(oldKeys.filter(o, o == k)))"
)
_NEW_KEYS = _let("keys", _offending_keys("terms"), _let("oldKeys", _offending_keys("oldTerms"), _MORE_THAN_BEFORE))
_OLD_TERMS = f"request.operation == 'UPDATE' ? {_terms('oldObject')} : []"

# The topology key of each term that berth would deny. The chart fills in the same three `%(names)s` from the policy.
ADDED_KEYS = _let(
    "terms",
    f"{conditions.IS_REVISION} ? ({_revision_terms()}) : {_terms('object')}",
    _let(
        "oldTerms",
        _OLD_TERMS,
        f"terms == oldTerms && !({conditions.IS_REVISION}) || {_EXCUSED} || {_EXEMPT} ? []"
        f" : {_DISGUISED} ? [dyn('a misspelt key')] : {_NEW_KEYS}",
    ),
)


# CEL for each operator of a namespaceSelector. A ValidatingAdmissionPolicy has `namespaceObject`; a webhook does not.
_LABELS = "namespaceObject.metadata.labels"
LABEL_TESTS = {
    "In": f"%(key)s in {_LABELS} && {_LABELS}[%(key)s] in %(values)s",
    "NotIn": f"!(%(key)s in {_LABELS} && {_LABELS}[%(key)s] in %(values)s)",
    "Exists": f"%(key)s in {_LABELS}",
    "DoesNotExist": f"!(%(key)s in {_LABELS})",
}


def exemptions_of(policy: Policy) -> list[Exemption]:
    """Returns the exemptions that lower this rule's mode."""
    return [
        e
        for e in policy.exemptions
        if (not e.rules or RULE in e.rules)
        and SEVERITIES.index(e.mode) < SEVERITIES.index(ALL_NAMESPACES.mode_in(policy))
    ]


def added_keys_for_webhook(policy: Policy, selected: Iterable[Exemption] = ()) -> str:
    """`selected` are the exemptions whose namespaceSelector every namespace of this webhook meets."""
    plain = [e for e in exemptions_of(policy) if not e.namespace_selector]
    return _added_keys(policy, _patterns([*plain, *selected]))


def added_keys_for_backstop(policy: Policy) -> str:
    lists = [_patterns(e for e in exemptions_of(policy) if not e.namespace_selector)]
    for exemption in exemptions_of(policy):
        if selector := exemption.namespace_selector:
            tests = [LABEL_TESTS[r.operator] % {"key": literal(r.key), "values": literal(r.values)} for r in selector]
            lists.append(f"({' && '.join(tests)} ? {_patterns([exemption])} : [])")
    return _added_keys(policy, f"({' + '.join(lists)})")


def _added_keys(policy: Policy, exemptions: str) -> str:
    return ADDED_KEYS % {
        "nodeKeys": literal(policy.node_topology_keys),
        "warnsControllers": literal(not policy.strict_controllers),
        "exemptions": exemptions,
    }


def _patterns(exemptions: Iterable[Exemption]) -> str:
    return literal(
        [{"groups": _regex(e.groups), "namespaces": _regex(e.namespaces), "users": _regex(e.users)} for e in exemptions]
    )


def literal(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _regex(patterns: tuple[str, ...]) -> str:
    """Shell-style patterns as one RE2 expression."""
    alternatives = ["".join(map(_translated, re.findall(GLOB_TOKEN, pattern))) for pattern in patterns]
    return f"^({'|'.join(alternatives)})$" if patterns else ""


def _translated(token: str) -> str:
    if len(token) == 1:
        return {"*": ".*", "?": "."}.get(token, _quoted(token))
    if token.startswith("[!"):
        return f"[^{_quoted(token[2:-1])}]"
    return f"[{_quoted(token[1:-1])}]"


def _quoted(text: str) -> str:
    """As Go's regexp.QuoteMeta, which the chart uses."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
