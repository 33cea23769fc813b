from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.objects import expr, pod, required
from webhook import engine
from webhook.model.kinds import POD
from webhook.model.selectors import parse_node_term
from webhook.policy import Policy

VALUES = st.sampled_from(["", "x", "0", "1", "01", "2", "3"])
KEYS = st.sampled_from("ab")
# Beyond the values in use: another word, a larger number, and other spellings, so that any model is among them.
LABELS = [None, "", "x", "y", "0", "1", "01", "2", "3", "000", "001", "002", "003", "9"]
NODES = [
    ({key: value for key, value in (("a", a), ("b", b)) if value is not None}, name)
    for a, b, name in product(LABELS, LABELS, ["n1", "n2", "n3"])
]
EXPRESSIONS = st.one_of(
    st.builds(expr, KEYS, st.sampled_from(["In", "NotIn", "Gt", "Lt"]), VALUES),
    st.builds(expr, KEYS, st.sampled_from(["In", "NotIn"]), VALUES, VALUES),
    st.builds(expr, KEYS, st.sampled_from(["Exists", "DoesNotExist"])),
)
FIELDS = st.builds(expr, st.just("metadata.name"), st.sampled_from(["In", "NotIn"]), st.sampled_from(["n1", "n2"]))
TERMS = st.fixed_dictionaries(
    {"matchExpressions": st.lists(EXPRESSIONS, min_size=1, max_size=4), "matchFields": st.lists(FIELDS, max_size=2)}
)


@settings(max_examples=500)
@given(st.lists(TERMS, min_size=1, max_size=2), st.dictionaries(KEYS, VALUES, max_size=1))
def test_unsatisfiable_exactly_when_no_node_matches(terms, node_selector):
    found = engine.problems(pod(affinity=required(*terms), nodeSelector=node_selector), POD, Policy())
    parsed = [parse_node_term(term) for term in terms]
    matched = any(
        node_selector.items() <= labels.items() and any(term.matches(labels, name) for term in parsed)
        for labels, name in NODES
    )
    assert any(rule == "node-selector-unsatisfiable" for rule, _ in found) == (not matched)
