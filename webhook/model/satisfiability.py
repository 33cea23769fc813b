"""Decides whether any conceivable node meets a set of requirements."""

from webhook.model.selectors import MAX_INT64, Requirement, Selector, parse_int

COMPARISONS = ("Gt", "Lt", "Gte", "Lte")  # the last two are Karpenter's


def contradiction(selector: Selector) -> Selector:
    """Returns the requirements on the first key that no label can meet, or () if all can be met.

    The requirements must be well formed. Keys are independent, so the answer is exact, except for a numeric range in
    which NotIn excludes every value.
    """
    if len(selector) == 1:  # as in most terms
        return () if _can_be_met(list(selector)) else selector
    for requirements in by_key(selector).values():
        if not _can_be_met(requirements):
            return tuple(requirements)
    return ()


def by_key(selector: Selector) -> dict[str, list[Requirement]]:
    grouped: dict[str, list[Requirement]] = {}
    for requirement in selector:
        grouped.setdefault(requirement.key, []).append(requirement)
    return grouped


def allowed_values(requirements: list[Requirement]) -> set[str] | None:
    """Returns the values of one key that meet all its requirements, or None if no `In` lists them."""
    listed = [set(r.values) for r in requirements if r.operator == "In"]
    if not listed:
        return None
    if any(r.operator == "DoesNotExist" for r in requirements):
        return set()
    values = set.intersection(*listed).difference(*(r.values for r in requirements if r.operator == "NotIn"))
    if any(r.operator in COMPARISONS for r in requirements):
        span = _span(requirements)
        return {v for v in values if (number := parse_int(v)) is not None and number in span}
    return values


def _can_be_met(requirements: list[Requirement]) -> bool:
    if len(requirements) == 1 and requirements[0].operator not in COMPARISONS:
        return True
    values = allowed_values(requirements)
    if values is not None:
        return bool(values)
    operators = {r.operator for r in requirements}
    if "DoesNotExist" in operators:
        return operators <= {"DoesNotExist", "NotIn"}
    return bool(_span(requirements))


def _span(requirements: list[Requirement]) -> range:
    low, high = 0, MAX_INT64 + 1  # a label value cannot start with a minus sign
    for r in requirements:
        if r.operator in COMPARISONS:
            bound = parse_int(r.values[0])
            if bound is None:
                return range(0)
            if r.operator in ("Gt", "Gte"):
                low = max(low, bound + 1 if r.operator == "Gt" else bound)
            else:
                high = min(high, bound if r.operator == "Lt" else bound + 1)
    return range(low, high)
