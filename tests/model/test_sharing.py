import copy

from tests.support import shop
from tests.support.explaining import wants
from tests.support.objects import deployment
from webhook.model.sharing import SharedParts


def test_sharing_changes_no_value():
    objects = [*shop.objects(), {"spec": {"a": [1], "b": [True], "c": [1.0], "d": "[1]", "e": ["1"]}}]
    shared, parts = copy.deepcopy(objects), SharedParts()
    for obj in shared:
        parts.share(obj)
    assert repr(shared) == repr(objects)


def test_equal_parts_of_templates_that_differ_are_held_once():
    first, second, parts = deployment("a", **wants(cpu="1")), deployment("b", **wants(cpu="1")), SharedParts()
    parts.share(first)
    parts.share(second)
    assert first["spec"]["template"]["spec"] is second["spec"]["template"]["spec"]


def test_a_late_replica_shares_with_its_siblings_and_what_has_gone_is_let_go():
    parts = SharedParts()
    *siblings, late = ({"metadata": {"labels": {"app": "web"}}} for _ in range(3))
    gone = [{"metadata": {"labels": {"app": "old"}}} for _ in range(2)]
    for obj in (*siblings, *gone):
        parts.share(obj)
    gone = obj = None
    for number in range(20_000):
        parts.share({"metadata": {"generation": str(number)}})
    parts.share(late)
    assert late["metadata"]["labels"] is siblings[0]["metadata"]["labels"]
    labels = {"app": "old"}
    parts.share(again := {"metadata": {"labels": labels}})
    assert again["metadata"]["labels"] is labels
