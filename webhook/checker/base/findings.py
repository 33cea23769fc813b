"""Tells the findings that are new or worse from those that the base had."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import NamedTuple

from webhook.checker.excusing import Gravity, excuse
from webhook.checker.locating import names_of
from webhook.checker.results import Result
from webhook.render.entries import InputEntry, Manifest

_INDEX = re.compile(r"\[\d+\]")

_Key = Callable[[Result], Hashable]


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


class Side:
    """The results of one side, each about one object of one render, and where its objects are."""

    def __init__(self, results: Iterable[Result], entries: Iterable[InputEntry]) -> None:
        self.results = [copy for result in results for copy in result.each_copy]
        self._objects = {
            (entry.cluster, entry.render.via if entry.render else entry.file, *names_of(entry.obj, "")[::2])
            for entry in entries
            if isinstance(entry, Manifest)
        }

    def lacks_object_of(self, result: Result) -> bool:
        return (*_origin(result), result.finding.kind, result.finding.name) not in self._objects


def new_or_worse(new: Side, old: Side, clusters: Collection[str]) -> list[Result]:
    """Each old result excuses one new one. `clusters` has the names in the new side's policy.

    It excuses one in another file or render only if its object has moved there. Otherwise mending the overlay for dev
    would let the same mistake into prod.
    """
    left, unused = {id(result): result for result in new.results}, {id(result): result for result in old.results}

    def match(key: _Key, results: Iterable[Result], among: Iterable[Result], kind: type[_Old] = _Old) -> None:
        asked = list(results)
        rest, used = excuse(asked, key, [(key(result), kind(result)) for result in among])
        for number in set(map(id, asked)).difference(map(id, rest)):
            del left[number]
        for entry in used:
            del unused[id(entry.result)]

    def moved() -> tuple[list[Result], list[Result]]:
        return list(filter(old.lacks_object_of, left.values())), list(filter(new.lacks_object_of, unused.values()))

    for key in (_by_value_and_field, _by_value, _by_message):
        match(_in_place(key), left.values(), unused.values())
    match(_in_place(_as_written), left.values(), [result for result in unused.values() if result.mistake])
    match(_in_place(_by_field), left.values(), unused.values(), _Lessened)
    for key in (_by_value, _by_message):
        match(_in_cluster(key), *moved())
    arrived, gone = moved()  # the policy has given it a cluster, or has renamed its cluster
    match(_by_value, arrived, [result for result in gone if result.finding.cluster not in clusters])
    return list(left.values())


def _in_place(key: _Key) -> _Key:
    return lambda result: (_origin(result), key(result))


def _in_cluster(key: _Key) -> _Key:
    return lambda result: (result.finding.cluster, key(result))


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
