"""What every task does, detection among them: score shards apart, merge what they found, and finish once."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Protocol, TypeVar

from cocobridge._model.progress import track

Shard = TypeVar("Shard", contravariant=True)
State = TypeVar("State")
Finished = TypeVar("Finished", covariant=True)


class Task(Protocol[Shard, State, Finished]):
    """A task, its shards and its states all pickle. However the images are sharded, the figures are identical."""

    def process(self, shard: Shard) -> State:
        """Read and score some of the images."""

    def merge(self, parts: Sequence[State]) -> State:
        """Join states. This is associative."""

    def finish(self, state: State) -> Finished:
        """Compute the figures."""


def process_all(task: Task[Shard, State, Finished], shards: Sequence[Shard], executor: Executor | None = None) -> State:
    """Return the state of all shards. Of several errors, the first shard's is raised, whichever came first."""
    if executor is None:
        return task.merge([task.process(shard) for shard in track(shards, "Scoring")])
    futures = [executor.submit(task.process, shard) for shard in shards]
    try:
        return task.merge([future.result() for future in track(futures, "Scoring")])
    finally:
        for future in futures:
            future.cancel()
