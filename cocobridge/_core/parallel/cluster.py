"""Work on a Dask cluster, and add what Dask lacks: checks of the version and the paths, and the working folder.

The scheduler only passes bytes on, so it does not need this package.
"""

import io
import logging
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cocobridge._core.advice import flag, worded
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.parallel.pools import ResultOf, alone
from cocobridge._core.version import __version__

CONNECT_SECONDS = 10.0
NO_WORKER_SECONDS = 60.0
_POLL_SECONDS = 1.0
_WORKING_FOLDER = threading.Lock()
"""All threads of a worker have one working folder, so they take turns."""


@contextmanager
def connected(address: str) -> Iterator[Any]:
    if find_spec("distributed") is None:
        raise OptionError(f"{flag('scheduler')} needs Dask. Install it with `pip install distributed`.")
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise OptionError(f"{flag('scheduler')} is {address!r}; give an address such as tcp://HOST:8786.") from error
    except OSError as error:
        message = (
            f"No Dask scheduler answers at {address} within {CONNECT_SECONDS:g} s. Give the address that `dask "
            f"scheduler` printed, or leave out {flag('scheduler')}"
        )
        raise OSError(worded(message)) from error
    with silence_logging_cmgr(logging.CRITICAL), client:  # What goes wrong is raised, and Dask would log it too.
        yield client


@contextmanager
def on_cluster(client: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[ResultOf]:
    """Dask gives the items of a worker that dies to another."""

    def job(version: str, run: bytes, item: bytes) -> Any:
        """Run one item. A local function is sent as code, so it runs even where this package is missing."""
        from distributed import get_worker

        worker = f"The Dask worker {get_worker().address}"
        try:
            from cocobridge._core.version import __version__ as found
        except ImportError:
            found = "not installed"
        if found != version:
            raise OSError(
                f"{worker} needs cocobridge {version}, as on the client, but there it is {found}. Install that version"
            )
        return pickle.loads(run)(item, worker)

    def result_of(index: int) -> Any:
        with suppress(InputError):
            return _wait_for(futures.pop(index), client)
        return function(items[index])

    run = client.submit(bytes, pickle.dumps(partial(_run, str(Path.cwd()), _packed(function))), pure=False)
    futures = {
        index: client.submit(job, __version__, run, _packed(item), pure=False, priority=-index)
        for index, item in enumerate(items)
    }
    try:
        yield result_of
    finally:
        for future in (*futures.values(), run):
            future.release()


def _run(folder: str, function: bytes, item: bytes, worker: str) -> Any:
    """Work in the client's folder, so that relative paths lead to the same files, and messages show them alike."""
    with _WORKING_FOLDER:
        home = Path.cwd()
        try:
            with suppress(OSError):  # Absolute paths do without it.
                os.chdir(folder)
            return alone(_Unpacker(function, worker).load(), _Unpacker(item, worker).load())
        finally:
            os.chdir(home)


def _wait_for(future: Any, client: Any) -> Any:
    """Wait for a result, but give up if there is no worker. Dask itself would wait forever."""
    from distributed import KilledWorker
    from distributed import TimeoutError as TimedOut

    try:
        while True:
            with suppress(TimedOut):
                return future.result(timeout=_POLL_SECONDS)
            client.wait_for_workers(1, timeout=NO_WORKER_SECONDS)
    except TimedOut as error:
        raise OSError(f"The Dask scheduler has had no worker for {NO_WORKER_SECONDS:g} s. Run `dask worker`") from error
    except KilledWorker as error:
        raise OSError(
            "One part of the input has killed several Dask workers in turn. Give each more memory or fewer threads, "
            "or write smaller shards"
        ) from error
    except (CancelledError, OSError) as error:
        if future.status == "error":  # The job raised it.
            raise
        raise OSError("The Dask scheduler has gone, or has cancelled the work. See its log, and run again") from error


def _packed(value: object) -> bytes:
    file = io.BytesIO()
    _Packer(file, protocol=5).dump(value)
    return file.getvalue()


class _Packer(pickle.Pickler):
    """Records with each path whether it exists and where it leads, so that the worker can check that."""

    def persistent_id(self, value: Any) -> tuple[str, str | None] | None:
        return (str(value), str(value.absolute()) if value.exists() else None) if isinstance(value, Path) else None


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, worker: str) -> None:
        super().__init__(io.BytesIO(packed))
        self._worker = worker

    def persistent_load(self, noted: tuple[str, str | None]) -> Path:
        path, expected = Path(noted[0]), noted[1]
        if expected and not (path.exists() and Path(expected).exists() and path.samefile(expected)):
            raise OSError(
                f"{self._worker} cannot see {expected}. Put the input where every worker finds it under the same path"
            )
        return path
