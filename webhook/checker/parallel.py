"""Many files on several cores. The report is the same as from one."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

from webhook.checker.scan import Scan
from webhook.policy import Policy

_BATCH = 40  # files

_settings: tuple[Policy, str] = (Policy(), "")  # a worker's; forking hands them over as they are


def scan_in_parallel(
    scan: Scan,
    found: list[str | OSError],
    policy: Policy,
    namespace: str,
    jobs: int,
    progress: Callable[[int, int], None],
) -> None:
    """Where processes cannot be had, or one is killed, this stops early, and the caller reads the remaining files."""
    if "fork" not in multiprocessing.get_all_start_methods():
        return
    with suppress(OSError, NotImplementedError, BrokenProcessPool):
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start, (policy, namespace))
        try:
            for later in pool.map(_scan, [found[i : i + _BATCH] for i in range(0, len(found), _BATCH)]):
                scan.absorb(later)
                progress(scan.report.files, len(found))
        finally:
            pool.shutdown(cancel_futures=True)


def _start(policy: Policy, namespace: str) -> None:
    global _settings
    _settings = policy, namespace
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A killed parent would otherwise leave its workers waiting for ever, with its output still open."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _scan(batch: list[str | OSError]) -> Scan:
    scan = Scan(*_settings)
    for path in batch:
        scan.add_file(path)
    return scan
