"""Fills the cache by rendering the input as `berth check` would, and downloading whatever a render asks for.

So exactly what a check reads is fetched: a version that an overlay patches in, the releases that a chart gives, and the
bases that a downloaded base names in turn.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from webhook.atomic import replace_files
from webhook.manifests.reader import Unreadable
from webhook.render import limits
from webhook.render.entries import NOT_RENDERED, REMOTE_CHART, REMOTE_SOURCE, Unchecked
from webhook.render.errors import RenderError
from webhook.render.fetching.charts import ChartDownloader
from webhook.render.fetching.files import download_file
from webhook.render.fetching.trees import download_tree
from webhook.render.inputs import InputReader
from webhook.render.limits import TimeLimit
from webhook.render.options import ReadOptions
from webhook.render.programs import scratch_folder
from webhook.render.remote.addresses import Address


class FetchOutcome(NamedTuple):
    address: Address
    was_cached: bool = False
    failure: str = ""


class FetchReport(NamedTuple):
    outcomes: list[FetchOutcome]
    for_the_base: list[FetchOutcome]  # of what only an earlier revision names
    unreadable: list[Unreadable]
    not_fetched: list[Unchecked]  # what is elsewhere and has no address that berth can work out


def fetch_paths(
    paths: Sequence[str],
    options: ReadOptions,
    tell: Callable[[FetchOutcome], None],
    plan_base: Callable[[InputReader], None] = lambda _: None,
) -> FetchReport:
    """`tell` hears of each address as soon as it is done, from any thread.

    `plan_base` is given the input once that has been read, and reads an earlier revision with the same options.
    """
    with scratch_folder() as scratch:
        fetcher = _Fetcher(scratch, tell)
        reader = InputReader(paths, options._replace(download=fetcher.fill))
        gaps = dict.fromkeys(entry for entry in reader.entries() if isinstance(entry, Unchecked | Unreadable))
        outcomes = list(fetcher.outcomes.values())
        plan_base(reader)
    unchecked = [gap for gap in gaps if isinstance(gap, Unchecked) and "berth fetch" not in gap.reason]
    return FetchReport(
        outcomes,
        list(fetcher.outcomes.values())[len(outcomes) :],
        [gap for gap in gaps if isinstance(gap, Unreadable)],
        [gap for gap in unchecked if gap.group in (REMOTE_CHART, REMOTE_SOURCE, NOT_RENDERED)],
    )


class _Fetcher:
    def __init__(self, scratch: str, tell: Callable[[FetchOutcome], None]) -> None:
        self._tell = tell
        self._downloaders = {"chart": ChartDownloader(scratch).download, "git": download_tree, "file": download_file}
        self._locks: dict[Address, Lock] = {}
        self._results: dict[Address, FetchOutcome] = {}
        self.outcomes: dict[Address, FetchOutcome] = {}  # without the failures that another address has made up for

    def fill(self, choices: list[tuple[Address, str]]) -> None:
        """Fetches the first of the addresses that can be had. If none can, the failure of the first is told."""
        tried = []
        for address, entry in choices:
            with self._locks.setdefault(address, Lock()):
                if address not in self._results:
                    self._results[address] = self._fetch(address, entry)
            tried.append(self._results[address])
            if not tried[-1].failure:
                break
        outcome = tried[0] if tried[-1].failure else tried[-1]
        with self._locks[outcome.address]:
            if outcome.address not in self.outcomes:
                self.outcomes[outcome.address] = outcome
                self._tell(outcome)

    def _fetch(self, address: Address, entry: str) -> FetchOutcome:
        if address.is_pinned and os.path.isdir(entry) and not os.path.islink(entry):
            return FetchOutcome(address, was_cached=True)
        try:
            if address.refusal:
                raise RenderError(address.refusal)
            if len(self._results) >= limits.DOWNLOADS:
                raise limits.exceeded("the number of downloads", f"{limits.DOWNLOADS:,}")
            cache = _prepared(os.path.dirname(entry))
            # Credentials go only into the first folder. The second is in the cache, so that renaming is one step.
            with scratch_folder() as scratch, scratch_folder(cache) as staging:
                with TimeLimit(limits.DOWNLOAD_SECONDS, "") as time_limit:
                    self._downloaders[address.kind](address, os.path.join(staging, "new"), scratch, time_limit)
                with suppress(FileNotFoundError):
                    os.rename(entry, os.path.join(staging, "old"))
                os.rename(os.path.join(staging, "new"), entry)
        except RenderError as error:
            return FetchOutcome(address, failure=error.reason)
        return FetchOutcome(address)


def _prepared(cache: str) -> str:
    """CI often keeps the cache inside the checkout, where Git must not see it."""
    try:
        os.makedirs(cache, exist_ok=True)
        if not (ignore := Path(cache, ".gitignore")).exists():
            replace_files({ignore: b"*\n"})
    except OSError as error:
        raise RenderError(f"cannot write the cache in {cache}: {error.strerror}") from None
    return cache
