"""Forked workers, which start within milliseconds and see this process's memory without a copy.

A process pool would take longer to import than a small file takes to read, and the thread that collects its results
would wait for the GIL while this process decodes the ground truth.
"""

import ctypes
import mmap
import os
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, NoReturn

from cocobridge._core.parallel.workers import ALONE, current
from cocobridge._core.progress import listener

_CLOSE_ON_EXEC = 1
_MAPPED_BYTES = 2**16
_TICKETS = 2**11
"""The number of tickets, each of which stands for some items. At two bytes each, they fit in any pipe."""


@contextmanager
def forked(count: int, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Callable[[int], Any]]:
    """Share the items among this process and `count - 1` children. Whoever is free draws the next ticket."""
    tickets, issuer = os.pipe()
    os.write(issuer, b"".join(number.to_bytes(2, "little") for number in range(min(len(items), _TICKETS))))
    os.close(issuer)

    def draw() -> Iterator[int]:
        while ticket := os.read(tickets, 2):
            yield from range(int.from_bytes(ticket, "little"), len(items), _TICKETS)

    def work() -> Iterator[tuple[int, Any]]:
        with suppress(Exception):  # The item is done again, in its turn, to raise the error.
            for index in draw():
                yield index, function(items[index])
        list(draw())  # After a failure, nobody needs the later items.

    children: dict[int, BinaryIO] = {}
    results: dict[int, Any] = {}
    own = work()

    def result_of(index: int) -> Any:
        while index not in results and (done := next(own, None)):
            results[done[0]] = done[1]
        while index not in results and children:
            child = next(iter(children))
            _wait_for(child)
            results.update(_written(children.pop(child)))
        return results.pop(index) if index in results else function(items[index])

    with ExitStack() as stack:
        stack.callback(os.close, tickets)
        stack.callback(_stop, children)
        with suppress(OSError), _uninterrupted():  # If the system refuses a process, fewer do the work.
            for _ in range(count - 1):
                file = stack.enter_context(_file_in_memory())
                parent = os.getpid()
                if not (child := os.fork()):
                    _serve(work(), file, parent)
                children[child] = file
        yield result_of


def _file_in_memory() -> BinaryIO:
    """Ask the C library, because conda's builds of Python have no `os.memfd_create`."""
    if (descriptor := ctypes.CDLL(None).memfd_create(b"results", _CLOSE_ON_EXEC)) < 0:
        raise OSError("The system refused a file in memory.")
    return os.fdopen(descriptor, "w+b")


def _serve(work: Iterator[tuple[int, Any]], file: BinaryIO, parent: int) -> NoReturn:
    try:
        listener.set(None)
        current.set(ALONE)
        for done in work:
            if os.getppid() != parent:
                break
            _write(done, file)
    finally:
        os._exit(0)


def _write(done: tuple[int, Any], file: BinaryIO) -> None:
    """Write a pickle, and after it the bytes of its arrays, each at the start of a page so that it can be mapped."""
    arrays: list[memoryview] = []

    def stays_inside(array: pickle.PickleBuffer) -> bool:
        if not (small := array.raw().nbytes < _MAPPED_BYTES):
            arrays.append(array.raw())
        return small

    pickled = pickle.dumps(done, protocol=5, buffer_callback=stays_inside)
    pickle.dump((pickled, list(map(len, arrays))), file)
    for each in arrays:
        file.seek(-file.tell() % mmap.PAGESIZE, os.SEEK_CUR)
        file.write(each)
    file.flush()


def _written(file: BinaryIO) -> Iterator[tuple[int, Any]]:
    """Yield what a child has finished. If it was killed, the last of it may be cut off."""
    file.seek(0)
    with file, suppress(EOFError, ValueError, pickle.UnpicklingError):
        whole = memoryview(mmap.mmap(file.fileno(), 0))
        while True:
            (pickled, sizes), arrays = pickle.load(file), []
            for size in sizes:
                stop = file.seek(-file.tell() % mmap.PAGESIZE + size, os.SEEK_CUR)
                arrays.append(whole[stop - size : stop])
            yield pickle.loads(pickled, buffers=arrays)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until every child is known. The children never get it, and are stopped by their parent."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _stop(children: dict[int, BinaryIO]) -> None:
    for child in children:
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
    for child in children:
        _wait_for(child)


def _wait_for(child: int) -> None:
    with suppress(ChildProcessError):  # Where SIGCHLD is ignored, the system clears it away.
        os.waitpid(child, 0)
