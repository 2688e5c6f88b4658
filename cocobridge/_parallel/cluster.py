"""Work on a Dask cluster. The scheduler only passes bytes on, so it does not need this package."""

import io
import logging
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.version import __version__
from cocobridge._parallel.pools import ResultOf, alone
from cocobridge._parallel.spread import NOT_DONE

CONNECT_SECONDS = 10.0
NO_WORKER_SECONDS = 60.0
_POLL_SECONDS = 1.0


class ClusterError(OSError):
    """The input may be sound, but the cluster cannot score it."""


@contextmanager
def connected(address: str) -> Iterator[Any]:
    if find_spec("distributed") is None:
        raise OptionError("--scheduler needs Dask: `pip install 'cocobridge[dask]'`.")
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise OptionError(f"--scheduler is {address!r}; give an address such as tcp://HOST:8786.") from error
    except OSError as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address} within {CONNECT_SECONDS:g} s. Give the address that "
            "`dask scheduler` printed, or leave out --scheduler"
        ) from error
    with silence_logging_cmgr(logging.CRITICAL), client:  # What goes wrong is raised, and Dask would log it too.
        yield client


@contextmanager
def on_cluster(client: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[ResultOf]:
    """Dask gives the items of a worker that dies to another."""

    def job(version: str, folder: str, *packed: bytes) -> tuple[str, Any]:
        """Being local, this travels as code, and so runs where the package is missing."""
        from distributed import get_worker

        worker = f"The Dask worker {get_worker().address}"
        try:
            from cocobridge import __version__ as found
        except ImportError:
            found = "not installed"
        if found != version:
            return f"{worker} needs cocobridge {version}, as here, but there it is {found}. Install that version", None
        from cocobridge._parallel.cluster import run_packed

        return run_packed(worker, folder, *packed)

    futures: dict[int, Any] = {}

    def result_of(index: int) -> Any:
        complaint, results = _awaited(client, futures[index])
        futures.pop(index).release()
        if complaint:
            raise ClusterError(complaint)
        return results[0] if results else NOT_DONE

    here = str(Path.cwd())
    shared = client.submit(bytes, _packed(function), pure=False)
    try:
        for index, item in enumerate(items):
            futures[index] = client.submit(job, __version__, here, shared, _packed(item), pure=False, priority=-index)
        yield result_of
    finally:
        for future in (*futures.values(), shared):
            future.release()


def run_packed(worker: str, folder: str, function: bytes, item: bytes) -> tuple[str, list[Any]]:
    """Return a complaint about this worker, or a list of the one result, or neither if the input is at fault."""
    with _WORKING_FOLDER.moved_to(folder):
        try:
            work = _Unpacker(io.BytesIO(function)).load(), _Unpacker(io.BytesIO(item)).load()
        except FileNotFoundError as error:
            return f"{worker} cannot see {error}. Put the input where every worker finds it under the same path", []
        try:
            return "", [alone(*work)]
        except InputError:
            return "", []


class _WorkingFolder:
    """A worker moves to its client's folder meanwhile, so that relative paths work and messages spell them alike."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.users, self.folder, self.home = 0, "", Path()

    @contextmanager
    def moved_to(self, folder: str) -> Iterator[None]:
        with self.changed:
            self.changed.wait_for(lambda: not self.users or self.folder == folder)
            if not self.users:
                self.folder, self.home = folder, Path.cwd()
                with suppress(OSError):  # Absolute paths do without it.
                    os.chdir(folder)
            self.users += 1
        try:
            yield
        finally:
            with self.changed:
                self.users -= 1
                if not self.users:
                    os.chdir(self.home)
                    self.changed.notify_all()


_WORKING_FOLDER = _WorkingFolder()


def _awaited(client: Any, future: Any) -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker
    from distributed import TimeoutError as StillRunning

    staffed = time.monotonic()
    try:
        while time.monotonic() < staffed + NO_WORKER_SECONDS:
            try:
                return future.result(timeout=_POLL_SECONDS)
            except StillRunning:
                staffed = time.monotonic() if client.nthreads() else staffed
    except KilledWorker as error:
        raise ClusterError(
            "One part of the input has killed several Dask workers in turn. Give each more memory or fewer threads, "
            "or write smaller shards"
        ) from error
    except (CancelledError, OSError) as error:
        raise ClusterError(
            "The Dask scheduler has gone, or has cancelled the work. See its log, and run again"
        ) from error
    raise ClusterError(f"The Dask scheduler has had no worker for {NO_WORKER_SECONDS:g} s. Run `dask worker`")


def _packed(value: object) -> bytes:
    file = io.BytesIO()
    _Packer(file, protocol=5).dump(value)
    return file.getvalue()


class _Packer(pickle.Pickler):
    """Notes with each path whether it exists, and where, for the worker to check."""

    def persistent_id(self, value: Any) -> tuple[str, str | None] | None:
        return (str(value), str(value.absolute()) if value.exists() else None) if isinstance(value, Path) else None


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, noted: tuple[str, str | None]) -> Path:
        path, expected = Path(noted[0]), noted[1]
        if expected and not (path.exists() and Path(expected).exists() and path.samefile(expected)):
            raise FileNotFoundError(expected)
        return path
