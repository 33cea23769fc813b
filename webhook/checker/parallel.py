"""Checks many files on several cores. The report is the same as from one.

The workers are forked here, since importing and starting a ProcessPoolExecutor takes a tenth of a check of 1,000 files.
"""

import _thread
import gc
import os
import pickle
import select
import signal
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import NoReturn

from webhook import signals
from webhook.checker.scan import Scan
from webhook.render.inputs import InputReader

_SMALLEST_BATCH = 20  # files
_MOST_BATCHES = 256  # so that a batch's number is one byte
_OBJECTS_IN_A_BATCH = 1 << 32  # at most, so that each batch has numbers of its own for them
_LENGTH_BYTES = 8  # before each result


def scan_in_parallel(scan: Scan, inputs: InputReader, jobs: int) -> int:
    """Scans `inputs.plain`, and returns how many of its files were read. The caller reads the rest.

    There is a rest where processes cannot be had, and where a worker gives up. It does so for a release that is yet to
    be rendered, since a render cannot be sent back, and for any other exception, which the caller then meets itself.
    """
    total, done, waiting = len(inputs.plain), 0, dict[int, Scan]()
    size = max(_SMALLEST_BATCH, -(-total // _MOST_BATCHES))
    if not hasattr(os, "fork"):
        return done
    with suppress(OSError), ExitStack() as stack:
        for start, later in _results(_start_workers(stack, inputs, size, jobs)):
            waiting[start] = later
            while done in waiting:
                scan.absorb(waiting.pop(done))
                done = min(done + size, total)
                inputs.options.progress(f"checked {done:,} of {total:,} files")
    return done


def _start_workers(stack: ExitStack, inputs: InputReader, size: int, jobs: int) -> list[int]:
    """Returns the pipe from each worker. All of them take the numbers of their batches from one more pipe."""
    batches, fill = os.pipe()
    os.write(fill, bytes(range(-(-len(inputs.plain) // size))))
    os.close(fill)
    lifeline, held = os.pipe()
    for descriptor in (batches, lifeline, held):
        stack.callback(os.close, descriptor)
    gc.freeze()  # or a collection would copy every page that the workers share
    stack.callback(gc.unfreeze)
    pipes = []
    for _ in range(jobs):
        ours, theirs = os.pipe()
        stack.callback(os.close, ours)
        try:
            if not (worker := os.fork()):
                _work(inputs, size, batches, theirs, lifeline, held)
        finally:
            os.close(theirs)
        stack.callback(os.waitpid, worker, 0)
        stack.enter_context(signals.cleanup(partial(os.kill, worker, signal.SIGKILL)))
        pipes.append(ours)
    return pipes


def _results(pipes: list[int]) -> Iterator[tuple[int, Scan]]:
    """Yields each batch's first index and its scan, until the workers are done or one gives up."""
    while pipes:
        for pipe in select.select(pipes, [], [])[0]:
            length = int.from_bytes(header := _read(pipe, _LENGTH_BYTES))
            if not header or len(data := _read(pipe, length)) < length:
                return
            if length:
                yield pickle.loads(data)
            else:
                pipes.remove(pipe)


def _read(pipe: int, length: int) -> bytes:
    data = bytearray()
    while len(data) < length and (more := os.read(pipe, length - len(data))):
        data += more
    return bytes(data)


def _work(inputs: InputReader, size: int, batches: int, results: int, lifeline: int, held: int) -> NoReturn:
    """Runs in a worker. A result of length 0 says that it has done all that there was."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        os.close(held)
        _thread.start_new_thread(_end_with_parent, (lifeline,))
        with open(results, "wb") as pipe:
            while batch := os.read(batches, 1):
                start = batch[0] * size
                scan = Scan(inputs.options.policy, inputs.options.namespace, order=(start + 1) * _OBJECTS_IN_A_BATCH)
                for file in inputs.plain[start : start + size]:
                    scan.add(inputs.read(file, can_render=False))
                data = pickle.dumps((start, scan))
                pipe.write(len(data).to_bytes(_LENGTH_BYTES) + data)
                pipe.flush()
            pipe.write(bytes(_LENGTH_BYTES))
    finally:
        os._exit(0)


def _end_with_parent(lifeline: int) -> None:
    """A killed parent would otherwise leave its workers waiting for ever, with its output still open."""
    os.read(lifeline, 1)
    os._exit(1)
