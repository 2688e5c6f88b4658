"""Tell a sampler's repeats from another epoch, where an `Evaluator` of any task was given an image more than once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding

_RESET = "Call reset() after each epoch."


class Visit(NamedTuple):
    """One image, as one call of `update` gave it."""

    key: Hashable | None
    """Its id, if it has one."""
    rank: int
    computes: int
    """How often the metrics had been computed before."""


class Contents(NamedTuple):
    """What the visits hold, by their position in the list."""

    truth: Callable[[int], Hashable]
    """Equal for equal targets."""
    output: Callable[[int], Sequence[float]]
    """A few numbers that sum up the prediction, and move only a little if it does."""
    truth_is_a_class: bool = False
    """Then many images have equal targets, and only a long sequence of them shows anything."""


def numbered_batches(ranks: Sequence[Sequence[Any]]) -> Iterator[tuple[int, int, Any]]:
    """Yield each batch after its rank, and the number of results that were computed there before it."""
    for rank, batches in enumerate(ranks):
        computes = 0
        for batch in batches:
            if batch is None:
                computes += 1
            else:
                yield rank, computes, batch


def latest_visits(visits: Sequence[Visit], contents: Contents) -> tuple[list[int], list[Finding]]:
    """Return the positions of the visits that count, in order. Each rank's visits are listed as they came."""
    ranks = len({visit.rank for visit in visits})
    places: Counter[tuple[int, int]] = Counter()
    dealt = []
    for position, visit in enumerate(visits):
        places[visit.rank, visit.computes] += 1
        dealt.append((visit.computes, places[visit.rank, visit.computes], visit.rank, position))
    order = [position for *_, position in sorted(dealt)]
    with_ids, found = _with_ids([each for each in order if visits[each].key is not None], visits, contents, ranks)
    without_ids = [each for each in order if visits[each].key is None]
    latest = _without_ids(without_ids, visits, contents)
    if len(latest) < len(without_ids):
        message = (
            f"The same targets came again, so only the latest {len(latest):,} of the {len(without_ids):,} images are "
            f"scored. {_RESET} If they are different images, pass image_ids to update()."
        )
        found.append(Finding("not-reset", message))
    return sorted([*with_ids, *latest]), found


def _with_ids(
    order: list[int], visits: Sequence[Visit], contents: Contents, ranks: int
) -> tuple[list[int], list[Finding]]:
    by_key: dict[Hashable, list[int]] = defaultdict(list)
    for position in order:
        by_key[visits[position].key].append(position)
    before = {later: earlier for each in by_key.values() for earlier, later in pairwise(each)}
    if not before:
        return order, []
    other_truth = {
        visits[later].key for later, first in before.items() if contents.truth(later) != contents.truth(first)
    }
    outputs = {each: contents.output(each) for each in {*before, *before.values()}}
    changed = {later for later, earlier in before.items() if not _is_close(outputs[later], outputs[earlier])}
    are_copies = all(np.array_equal(outputs[a], outputs[b], equal_nan=True) for a, b in before.items())
    repeated = counted(len({visits[each].key for each in before}), "image")
    # A DistributedSampler repeats fewer images than there are ranks. Other samplers fill whole batches.
    are_few = len(before) < len(by_key) if are_copies else 2 * len(before) <= len(by_key)
    if not other_truth and (len(before) < ranks or (are_few and not changed)):
        message = f"{repeated} came more than once, as when a sampler evens out the ranks, and each counts once."
        return [each[0] for each in by_key.values()], [Finding("repeated-detections", message)]

    epoch: set[int] = set()
    for part in _between_computes(order, visits):
        again = [each for each in part if before.get(each) in epoch]
        if len(again) >= ranks and len(changed.intersection(again)) >= min(3, len(again) // 2 + 1):
            epoch.clear()  # As if `reset` had followed that `compute`.
        epoch.update(part)
    latest = [each[-1] for each in by_key.values() if each[-1] in epoch]
    if other_truth:
        example = next(key for key in by_key if key in other_truth)
        message = (
            f"{counted(len(other_truth), 'id')}, such as {example!r}, came with different targets, so they stand for "
            f"different images. Give each image an id of its own. {_RESET}"
        )
        return latest, [Finding("image-changed", message)]
    message = f"{repeated} came again as in another epoch, and only the latest predictions are scored. {_RESET}"
    return latest, [Finding("not-reset", message)]


def _without_ids(order: list[int], visits: Sequence[Visit], contents: Contents) -> list[int]:
    """Only the targets can show another epoch: all of them come again after `compute`, or in equal rounds."""
    truth = {position: contents.truth(position) for position in order}

    def came_again(earlier: list[int], later: list[int]) -> bool:
        if len(later) < len(earlier):
            return False
        old, new = [truth[each] for each in earlier], [truth[each] for each in later]
        unique = sum(count == 1 for count in Counter(old).values())
        if not contents.truth_is_a_class and (unique >= 10 or 2 * unique > max(len(old), 2)):
            return set(old) <= set(new)
        return old == new[: len(old)] and _is_irregular(old)

    epoch: list[int] = []
    for part in _between_computes(order, visits):
        if came_again(epoch, part):
            epoch.clear()
        epoch += part
    rarest = min(Counter(truth[each] for each in epoch).values(), default=0)
    for rounds in (count for count in range(rarest, 1, -1) if len(epoch) % count == 0):
        size = len(epoch) // rounds
        if all(came_again(epoch[at - size : at], epoch[at : at + size]) for at in range(size, len(epoch), size)):
            return epoch[-size:]
    return epoch


def _between_computes(order: list[int], visits: Sequence[Visit]) -> Iterator[list[int]]:
    return (list(part) for _, part in groupby(order, lambda position: visits[position].computes))


def _is_close(one: Sequence[float], other: Sequence[float]) -> bool:
    """The same image gives slightly different values in another batch or on another GPU."""
    return bool(np.allclose(one, other, rtol=0.05, atol=0.02, equal_nan=True))


def _is_irregular(targets: list[Hashable]) -> bool:
    """Say whether a sequence would come twice neither by chance, nor from batches that are balanced by design."""
    counts = Counter(targets)
    changes = sum(one != other for one, other in pairwise(targets))
    period = next((n for n in range(1, len(targets)) if len(targets) % n == 0 and targets[n:] == targets[:-n]), None)
    log_chance = sum(count * np.log(count / len(targets)) for count in counts.values())
    is_by_design = period is not None or (
        len(targets) < 100 and changes < len(counts) and len(set(counts.values())) == 1
    )
    return not is_by_design and len(targets) > len(counts) and log_chance < np.log(1e-5)
