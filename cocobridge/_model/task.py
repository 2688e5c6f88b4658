"""What every task does, detection among them: score shards apart, merge what they found, and finish once."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

Shard = TypeVar("Shard", contravariant=True)
State = TypeVar("State")
Finished = TypeVar("Finished", covariant=True)


class Task(Protocol[Shard, State, Finished]):
    """`process`, its shards and its states all pickle. However the images are sharded, the figures are identical."""

    def process(self, shard: Shard, /) -> State:
        """Read and score some of the images."""

    def merge(self, parts: Sequence[State]) -> State:
        """Join states. This is associative."""

    def finish(self, state: State) -> Finished:
        """Compute the figures."""
