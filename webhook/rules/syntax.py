"""Holds the pieces of the API server's validation that several fields share."""

from typing import Any

from webhook.model import labels
from webhook.model.findings import Problem
from webhook.model.paths import Obj, Path, show
from webhook.model.selectors import LABEL_OPERATORS

_KEY_SYNTAX = f"an optional lowercase DNS prefix and '/', then {labels.NAME_SYNTAX}"


class Validator:
    """Collects problems while it reads values.

    Each reader decodes as Go does, so null is the zero value. For a value of the wrong type, it reports a problem and
    returns None.
    """

    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def report(self, path: Path, message: str, value: Any, remedy: str = "", api_path: Path = ()) -> None:
        # The field's name is part of what offends, so that two missing fields are two problems.
        name = next((step for step in reversed(path) if isinstance(step, str)), "")
        self.problems.append(Problem(path, message, [name, value], remedy, api_path))

    def wrong_type(self, path: Path, message: str, value: Any, remedy: str) -> None:
        self.report(path, message, value, remedy)
        self.problems[-1] = self.problems[-1]._replace(mistyped=True)

    def mapping(self, value: Any, path: Path) -> Obj | None:
        if isinstance(value, dict):
            return value
        if value is None:
            return {}
        self.wrong_type(
            path, f"must be a mapping, not {show(value)}", value, "Check the indentation and any leading '-'."
        )
        return None

    def items(self, value: Any, path: Path) -> list[tuple[Any, Path]] | None:
        if isinstance(value, list):
            return [(item, (*path, i)) for i, item in enumerate(value)]
        if value is None:
            return []
        self.wrong_type(
            path, f"must be a list, not {show(value)}", value, "Start each item with '-', or put it in [ ]."
        )
        return None

    def mappings(self, value: Any, path: Path) -> list[tuple[Obj, Path]]:
        """Returns the items of a list that are mappings, with their paths, and reports the others."""
        if value is None:
            return []
        return [(m, at) for item, at in self.items(value, path) or () if (m := self.mapping(item, at)) is not None]

    def string(self, value: Any, path: Path) -> str | None:
        if isinstance(value, str):
            return value
        if value is None:
            return ""
        if isinstance(value, bool | int | float):
            what = "boolean" if isinstance(value, bool) else "number"
            remedy = "Put quotes around it, as it is written."  # YAML has read `yes` as true, and `1.10` as 1.1
            self.wrong_type(path, f"must be a string, not the {what} {show(value)}: quote it", value, remedy)
        else:
            self.wrong_type(path, f"must be a string, not {show(value)}", value, "Give one quoted string.")
        return None

    def strings(self, value: Any, path: Path) -> list[tuple[str, Path]]:
        return [(s, at) for item, at in self.items(value, path) or () if (s := self.string(item, at)) is not None]

    def integer(self, value: Any, path: Path, bits: int = 32) -> int | None:
        if value is None:
            return 0
        if isinstance(value, float) and value.is_integer():  # kubectl sends 1.0 as 1
            value = int(value)
        if isinstance(value, int) and not isinstance(value, bool) and -(2 ** (bits - 1)) <= value < 2 ** (bits - 1):
            return value
        self.wrong_type(
            path, f"must be a {bits}-bit integer, not {show(value)}", value, "Write a whole number, unquoted."
        )
        return None

    def one_of(self, value: Any, path: Path, options: tuple[str, ...], what: str) -> str | None:
        """Returns the value if it is one of the options, and otherwise reports it and returns None."""
        found = self.string(value, path)
        if found is None or found in options:
            return found
        remedy = f"Use one of {', '.join(filter(None, options))}; case matters."
        self.report(path, f"{show(found)} is not a valid {what}", found, remedy)
        return None

    def label_key(self, value: Any, path: Path, api_path: Path = ()) -> None:
        key = self.string(value, path)
        if key is not None and not labels.is_key(key):
            self.report(path, f"{show(key)} is not a valid label key", key, f"Use {_KEY_SYNTAX}.", api_path)

    def label_value(self, value: Any, path: Path, api_path: Path = ()) -> None:
        found = self.string(value, path)
        if found is not None and not labels.is_value(found):
            self.report(
                path, f"{show(found)} is not a valid label value", found, f"Use {labels.NAME_SYNTAX}.", api_path
            )

    def label_map(self, value: Any, path: Path) -> None:
        for key, item in (self.mapping(value, path) or {}).items():
            if isinstance(item, str) and isinstance(key, str) and labels.is_key(key) and labels.is_value(item):
                continue
            at = (*path, str(key))
            self.label_key(key, at, path)
            self.label_value(item, at, path)

    def weight(self, weighted: Obj, path: Path) -> None:
        weight = self.integer(weighted.get("weight"), (*path, "weight"))
        if weight is not None and not 1 <= weight <= 100:
            self.report((*path, "weight"), f"{weight} must be in the range 1-100", weight, "Give a weight of 1 to 100.")

    def requirement(self, item: Obj, path: Path, operators: tuple[str, ...], *, check_values: bool = True) -> None:
        self.label_key(item.get("key"), (*path, "key"))
        operator = self.one_of(item.get("operator"), (*path, "operator"), operators, "selector operator")
        at = (*path, "values")
        values = self.items(item.get("values"), at)
        if values is None:
            return
        if operator in ("In", "NotIn") and not values:
            self.report(at, f"must be specified when the operator is {operator}", item, "List at least one value.")
        elif operator in ("Exists", "DoesNotExist") and values:
            message = f"{show(item['values'])} may not be specified when the operator is {operator}"
            self.report(at, message, item, "Remove the values, or use In or NotIn.")
        elif operator in ("Gt", "Lt") and len(values) != 1:
            message = f"must be a single value when the operator is {operator}, not {show(item.get('values') or [])}"
            self.report(at, message, item, "Give one quoted whole number.")
        for value, value_at in values:
            if check_values:
                self.label_value(value, value_at)
            else:
                self.string(value, value_at)

    def label_selector(self, value: Any, path: Path) -> None:
        selector = self.mapping(value, path)
        if not selector:
            return
        self.label_map(selector.get("matchLabels"), (*path, "matchLabels"))
        if "matchExpressions" in selector:
            for item, at in self.mappings(selector.get("matchExpressions"), (*path, "matchExpressions")):
                self.requirement(item, at, LABEL_OPERATORS)
