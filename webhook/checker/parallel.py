"""Checks many files on several cores. The report is the same as from one."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

from webhook.checker.scan import Scan
from webhook.render.inputs import InputReader, ReleaseFound

_BATCH = 40  # files

_OBJECTS_IN_A_BATCH = 1 << 32  # at most, so that each batch has numbers of its own for them

_inputs: InputReader  # a worker's; forking hands it over as it is


def scan_in_parallel(scan: Scan, inputs: InputReader, jobs: int) -> int:
    """Scans `inputs.plain`, and returns how many of its files were read.

    That is not all of them where processes cannot be had, where one is killed, or where a file holds a release that is
    yet to be rendered, since a render cannot be sent back from a worker.
    """
    done, total = 0, len(inputs.plain)
    if "fork" not in multiprocessing.get_all_start_methods():
        return done
    with suppress(OSError, NotImplementedError, BrokenProcessPool, ReleaseFound):
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start, (inputs,))
        try:
            for later in pool.map(_scan, range(0, total, _BATCH)):
                scan.absorb(later)
                done = min(done + _BATCH, total)
                inputs.options.progress(f"checked {done:,} of {total:,} files")
        finally:
            pool.shutdown(cancel_futures=True)
    return done


def _start(inputs: InputReader) -> None:
    global _inputs
    _inputs = inputs
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A killed parent would otherwise leave its workers waiting for ever, with its output still open."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _scan(start: int) -> Scan:
    scan = Scan(_inputs.options.policy, _inputs.options.namespace, order=(start + 1) * _OBJECTS_IN_A_BATCH)
    for file in _inputs.plain[start : start + _BATCH]:
        scan.add(_inputs.read(file, can_render=False))
    return scan
