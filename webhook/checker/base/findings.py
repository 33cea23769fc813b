"""Tells the findings that are new or worse from those that the base had."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from webhook.checker.excusing import Gravity, excuse
from webhook.checker.locating import names_of
from webhook.checker.results import Result
from webhook.render.entries import Manifest

_INDEX = re.compile(r"\[\d+\]")


class _Old(NamedTuple):
    result: Result

    @property
    def gravity(self) -> Gravity:
        return Gravity.of(self.result)

    def excuses(self, result: Result) -> bool:
        return not Gravity.of(result).is_worse_than(self.gravity)


class _Lessened(_Old):
    """The offending value has been edited, so only a finding that has shrunk is the same one."""

    def excuses(self, result: Result) -> bool:
        return super().excuses(result) and result.extent.pods < self.result.extent.pods


def new_or_worse(
    new: Sequence[Result], old: Sequence[Result], manifests: Iterable[Manifest], clusters: Collection[str]
) -> list[Result]:
    """Each old result excuses one new one, and each is about one object of one render.

    `manifests` and `clusters` are those of the new side. They tell whether an old result's object has moved: one that
    is still where it was excuses nothing elsewhere, or mending the dev overlay would let the same mistake into prod.
    """
    present = {(m.cluster, m.render.via if m.render else m.file, *names_of(m.obj, "")[::2]) for m in manifests}

    def has_moved(result: Result) -> bool:
        return (*_origin(result), result.finding.kind, result.finding.name) not in present

    def in_place(key: Callable[[Result], Hashable]) -> Callable[[Result], Hashable]:
        return lambda result: (_origin(result), key(result))

    def in_cluster(key: Callable[[Result], Hashable]) -> Callable[[Result], Hashable]:
        return lambda result: (result.finding.cluster, key(result))

    left, unused = list(new), list(old)

    def match(key: Callable[[Result], Hashable], among: Iterable[Result], kind: type[_Old] = _Old) -> None:
        nonlocal left, unused
        left, used = excuse(left, key, [(key(result), kind(result)) for result in among])
        taken = {id(entry.result) for entry in used}
        unused = [result for result in unused if id(result) not in taken]

    for key in (_by_value_and_field, _by_value, _by_message):
        match(in_place(key), unused)
    match(in_place(_as_written), [result for result in unused if result.mistake])
    match(in_place(_by_field), unused, _Lessened)
    for key in (_by_value, _by_message):
        match(in_cluster(key), filter(has_moved, unused))
    # The policy has given it a cluster, or has renamed its cluster.
    match(_by_value, [result for result in filter(has_moved, unused) if result.finding.cluster not in clusters])
    return left


def _origin(result: Result) -> tuple[str, str]:
    return result.finding.cluster, result.finding.via if result.asked_by else result.finding.file


def _by_field(result: Result) -> Hashable:
    finding = result.finding
    return finding.rule, finding.kind, finding.namespace, finding.name, _INDEX.sub("", finding.field)


def _by_value(result: Result) -> Hashable:
    return _by_field(result), result.fingerprint


def _by_value_and_field(result: Result) -> Hashable:
    """Of two equal mistakes in one list, this picks the one that was there."""
    return _by_value(result), result.finding.field


def _by_message(result: Result) -> Hashable:
    """The same value is written in another way, as when it moves from a manifest into a chart's values."""
    return _by_field(result), result.finding.message


def _as_written(result: Result) -> Hashable:
    """An overlay or a release has given the object another name or namespace."""
    return result.finding.rule, result.finding.kind, result.finding.file, result.written_names, result.fingerprint
