"""Match one image's panoptic segments. Above an IoU of 0.5 no segment has two partners, so there is no order."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from cocobridge._tasks.overlaps import Overlaps
from cocobridge._tasks.state import NOTHING

Outcome = tuple[int, int, int, float]
"""The true and the predicted class, 1, and the IoU of a match."""


class Areas(NamedTuple):
    """Pixels by segment id, without void."""

    true: dict[int, float]
    predicted: dict[int, float]
    shared: dict[tuple[int, int], int]
    on_void: dict[int, float]
    """Of each predicted segment."""

    @staticmethod
    def of(met: Overlaps, true_ids: Collection[int], predicted_ids: Collection[int]) -> "Areas":
        """Void is 0, unless a segment has that id; and anything negative, as transformers writes it."""
        first_true, first = (0 if 0 in ids else 1 for ids in (true_ids, predicted_ids))
        areas = Areas(defaultdict(int), defaultdict(int), {}, defaultdict(int))
        true, predicted, shared, on_void = areas
        for one, other, pixels in zip(met.truth.tolist(), met.predicted.tolist(), met.pixels.tolist(), strict=True):
            if one >= first_true:
                true[one] += pixels
            if other >= first:
                predicted[other] += pixels
                if one >= first_true:
                    shared[one, other] = pixels
                else:
                    on_void[other] += pixels
        return areas


def match_segments(
    areas: Areas, true: Mapping[int, int], predicted: Mapping[int, int], crowds: Sequence[int], *, every_crowd: bool
) -> tuple[list[Outcome], bool]:
    """Score one image.

    Args:
        areas: The pixels of each true and each predicted segment, and those that each pair shares.
        true: The class of each true segment, by its id.
        predicted: Likewise.
        crowds: The ids of the true segments that are crowds, in the order of their list.
        every_crowd: Whether a prediction is ignored on any crowd of its class, or only on the last.

    Returns:
        The outcomes, in which a miss and a false prediction that would match but for their classes share one; and
        whether a prediction is false only because a crowd was not used.
    """
    missed, unmatched = {key: label for key, label in true.items() if key not in crowds}, dict(predicted)
    outcomes: list[Outcome] = []
    mistaken, unheeded = {}, False
    for (one, other), pixels in areas.shared.items():
        union = areas.true[one] + areas.predicted[other] - pixels - areas.on_void[other]
        if 2 * pixels > union > 0 and one in missed and other in unmatched:
            if true[one] == predicted[other]:
                outcomes.append((missed.pop(one), unmatched.pop(other), 1, pixels / union))
            else:
                mistaken[other] = one
    for key, label in unmatched.items():
        on_crowds = [areas.shared.get((crowd, key), 0) for crowd in crowds if true[crowd] == label]
        spare = areas.predicted[key] / 2 - areas.on_void[key]
        if sum(on_crowds if every_crowd else on_crowds[-1:]) <= spare:
            outcomes.append((missed.pop(mistaken.get(key, NOTHING), NOTHING), label, 1, 0))
            unheeded |= sum(on_crowds) > spare
    return outcomes + [(label, NOTHING, 1, 0) for label in missed.values()], unheeded
