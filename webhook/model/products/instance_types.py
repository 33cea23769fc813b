"""Infers an instance type's other labels from its name, or from one of its labels.

berth has no catalogue of instance types, which would soon be out of date. The clouds' naming schemes say enough to tell
that an m6g is never amd64, and that a c6i has no GPU. Only what holds for every such type is stated.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial

from webhook.model.labels import ARCH, INSTANCE_TYPE
from webhook.model.satisfiability import allowed_values, by_key, contradiction
from webhook.model.selectors import Requirement, Selector

Facts = dict[str, tuple[str, ...]]  # the values that each label may have; with none, the label is absent
Implications = Mapping[str, Callable[[str], Facts]]  # The keys go from the most telling down.

_EC2_FAMILY = re.compile(r"([a-z]+)(?:-[0-9]+tb)?([0-9]{1,2})([a-z]*)(-[a-z0-9]+)?").fullmatch
_EC2_SIZE = re.compile(r"([0-9]{0,3})xlarge").fullmatch
_EC2_GENERAL = ("c", "m", "r", "t")
_EC2_WITHOUT_GPU = (*_EC2_GENERAL, "a", "d", "h", "hpc", "i", "im", "is", "u", "x", "z")
_EC2_MIB_PER_CPU = {"c": 2048, "m": 4096, "r": 8192}  # These ratios hold from the sixth generation.
_AZURE_SIZE = re.compile(r"Standard_([A-Z])[A-Z]{0,2}([0-9]{1,4})([a-z]*)(?:_[A-Za-z0-9]+?)??(?:_v([0-9]))?").fullmatch


def ec2(prefix: str) -> Implications:
    """Returns the rules for labels that start with `prefix` (karpenter-provider-aws, instancetype/types.go)."""

    def keyed(rule: Callable[[str], Facts], value: str) -> Facts:
        return {key if key == ARCH else prefix + key: values for key, values in rule(value).items()}

    rules = {"family": _ec2_family, "category": _ec2_category, "size": _ec2_size, "cpu-manufacturer": _ec2_maker}
    return {
        INSTANCE_TYPE: partial(keyed, _ec2_type),
        **{prefix + key: partial(keyed, rule) for key, rule in rules.items()},
    }


def _ec2_type(name: str) -> Facts:
    family, _, size = name.partition(".")
    if not size or not (facts := _ec2_family(family)):
        return {}
    facts = {**facts, **_ec2_size(size), "family": (family,), "size": (size,)}
    category, generation = facts["category"][0], int(facts["generation"][0])
    if family in ("c1", "c4", "d2", "m2") or category == "hpc":  # these count their CPUs otherwise
        facts.pop("cpu", None)
    elif "large" in size and "cpu" in facts:
        facts["cpu"] = facts["cpu"][:1]
        if generation >= 6 and category in _EC2_MIB_PER_CPU:
            facts["memory"] = (str(int(facts["cpu"][0]) * _EC2_MIB_PER_CPU[category]),)
    return facts


def _ec2_family(family: str) -> Facts:
    if not (parts := _EC2_FAMILY(family)) or parts[1] == "mac":
        return {}
    category, generation, options, _ = parts.groups()
    is_graviton = options.startswith("g") or family == "a1"
    facts = {
        **_ec2_category(category),
        "category": (category,),
        "generation": (generation,),
        "cpu-manufacturer": ("aws",) if is_graviton else ("intel", "amd"),
        ARCH: ("arm64",) if is_graviton else ("amd64",),
    }
    if category in _EC2_GENERAL and not is_graviton:
        facts["cpu-manufacturer"] = ("amd",) if options.startswith("a") else ("intel",)
    if category in _EC2_GENERAL and "d" not in options:
        facts["local-nvme"] = ()
    if category == "p" and "-g" in family:  # NVIDIA's own Arm processors
        del facts[ARCH], facts["cpu-manufacturer"]
    return facts


def _ec2_category(category: str) -> Facts:
    if category not in _EC2_WITHOUT_GPU:
        return {}
    absent = ("gpu-name", "gpu-manufacturer", "gpu-count", "gpu-memory")
    absent_too = ("accelerator-name", "accelerator-manufacturer", "accelerator-count")
    facts: Facts = dict.fromkeys((*absent, *absent_too), ())
    return {**facts, "cpu": ("1", "2", "4", "8")} if category == "t" else facts


def _ec2_size(size: str) -> Facts:
    """Returns the CPU counts that an EC2 size can have.

    The usual count comes first, and some families have half as many. The c1.xlarge of 2008 is left out.
    """
    if size in ("nano", "micro", "small", "medium", "large"):
        return {"cpu": ("2",) if size == "large" else ("1", "2")}
    if not (parts := _EC2_SIZE(size)):
        return {}
    cpus = 4 * int(parts[1] or 1)
    return {"cpu": (str(cpus), str(cpus // 2), *(["36"] if cpus == 32 else []))}


def _ec2_maker(maker: str) -> Facts:
    return {ARCH: ("arm64",)} if maker == "aws" else {ARCH: ("amd64",)} if maker in ("intel", "amd") else {}


def azure(prefix: str) -> Implications:
    """Returns the rules for labels that start with `prefix` (karpenter-provider-azure, instancetype.go)."""

    def of_family(family: str) -> Facts:
        return {} if family == "N" else {f"{prefix}gpu-name": (), f"{prefix}gpu-manufacturer": ()}

    def of_size(name: str) -> Facts:
        if not (parts := _AZURE_SIZE(name)):
            return {}
        family, cpus, features, version = parts.groups()
        facts = {INSTANCE_TYPE: (name,), f"{prefix}name": (name,), f"{prefix}family": (family,), **of_family(family)}
        facts[f"{prefix}version"] = (version or "1",)
        if family != "N":
            facts[ARCH] = ("arm64",) if "p" in features else ("amd64",)
        if int(version or 1) >= 3:  # in older names the number is not always that of the CPUs
            facts[f"{prefix}cpu"] = (cpus,)
        return facts

    return {INSTANCE_TYPE: of_size, f"{prefix}name": of_size, f"{prefix}family": of_family}


def narrowed(selector: Selector, implications: Implications) -> tuple[Selector, Selector]:
    """Returns the selector with what follows from it, and any of its requirements that no node can meet together.

    For example, `family In [m6g, m6i]` and `arch=arm64` leave only the m6g, so `category=m` and `generation=6` are
    added. With `family=m6i` nothing would be left, and those two requirements would be returned as the clash.
    """
    if clash := contradiction(selector):
        return selector, clash
    for key, rule in implications.items():
        grouped = by_key(selector)
        if not (values := sorted(allowed_values(grouped.get(key, [])) or ())):
            continue
        obstacles = {value: _obstacles(_facts(rule, value), grouped) for value in values}
        left = tuple(value for value in values if not obstacles[value])
        if not left:
            in_the_way = dict.fromkeys(requirement for found in obstacles.values() for requirement in found)
            return selector, (Requirement(key, "In", tuple(values)), *in_the_way)
        follows = (Requirement(key, "In", left), *as_selector(_common([_facts(rule, value) for value in left])))
        selector = tuple(dict.fromkeys((*selector, *follows)))
    return selector, contradiction(selector)


def as_selector(facts: Facts) -> Selector:
    return tuple(Requirement(key, "In" if values else "DoesNotExist", values) for key, values in facts.items())


@lru_cache(maxsize=4096)
def _facts(rule: Callable[[str], Facts], value: str) -> Facts:
    return rule(value)


def _obstacles(facts: Facts, grouped: Mapping[str, list[Requirement]]) -> Iterable[Requirement]:
    for key, values in facts.items():
        requirements, options = grouped.get(key, ()), values or (None,)
        if not any(all(requirement.accepts(value) for requirement in requirements) for value in options):
            alone = [requirement for requirement in requirements if not any(map(requirement.accepts, options))]
            return alone[:1] or requirements
    return ()


def _common(each: list[Facts]) -> Facts:
    """Returns the facts that hold whichever of these alternatives is chosen."""
    return {
        key: tuple(dict.fromkeys(value for facts in each for value in facts[key]))
        for key, values in each[0].items()
        if all(key in facts and bool(facts[key]) == bool(values) for facts in each)
    }
