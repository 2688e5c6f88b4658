"""The batches of an `Evaluator` of tracks: whole sequences, or frames that are joined into sequences at the end."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from cocobridge._core.errors import InputError, counted, excerpt
from cocobridge._core.options import is_path
from cocobridge._io.live.visits import Contents, Visit, latest_visits, numbered_batches
from cocobridge._io.samples.live_tracks import Frame, is_frame, joined, read_frame
from cocobridge._io.samples.pairing import Dataset
from cocobridge._io.samples.tracks import UNIT
from cocobridge._tasks.common.batches import SampleBatches, ScoredSamples
from cocobridge._tasks.common.state import digest

_PHOTO = re.compile(r"([^/\\]+)[/\\](?:img1[/\\])?([0-9]{1,7})\.\w+$")
_NAME_FRAMES = (
    "Pass image_ids to update(), with (sequence, frame) or an image path such as 'MOT17-02/img1/000001.jpg' for each "
    "frame. Alternatively, give a list of whole sequences."
)


class _Frame(NamedTuple):
    sequence: str
    number: int
    target: Frame | None
    prediction: Frame


class _Frames(NamedTuple):
    listed: list[_Frame]


class TrackBatches(SampleBatches):
    def process(self, predictions: Any, targets: Any, ids: Iterable[Any] | None) -> Any:
        """Process a batch.

        A list of frames is never taken as a whole sequence, which would hide switches between batches.
        """
        if is_frame(predictions) and not isinstance(predictions, list):
            predictions, targets = [predictions], [targets] if is_frame(targets) else targets
        predictions = list(predictions) if isinstance(predictions, Iterator) else predictions
        if not (isinstance(predictions, list | tuple) and is_frame(predictions[0])):
            return super().process(predictions, targets, ids)
        keys = [
            _frame_named(each) for each in ([getattr(p, "path", None) for p in predictions] if ids is None else ids)
        ]
        wanted = list(targets) if isinstance(targets, Iterable) else [targets] * len(predictions)
        if not len(keys) == len(wanted) == len(predictions):
            others = counted(len(keys), "image id") if len(keys) != len(predictions) else counted(len(wanted), "target")
            raise InputError(f"There are {others} for {counted(len(predictions), 'frame')}. {_NAME_FRAMES}")
        return _Frames(
            [
                _Frame(
                    *key,
                    None if targets is None else read_frame(target, f"The target of {key}"),
                    read_frame(prediction, f"The prediction of {key}"),
                )
                for key, target, prediction in zip(keys, wanted, predictions, strict=True)
            ]
        )

    def merge(self, ranks: Sequence[Sequence[Any]], *, is_whole: bool, is_confirmed: bool) -> ScoredSamples:
        frames: list[_Frame] = []
        visits: list[Visit] = []
        for rank, computes, batch in numbered_batches(ranks):
            for frame in batch.listed if isinstance(batch, _Frames) else ():
                frames.append(frame)
                visits.append(Visit((frame.sequence, frame.number), rank, computes))
        whole = [[batch for batch in rank if not isinstance(batch, _Frames)] for rank in ranks]
        if frames:
            contents = Contents(lambda row: _hashed(frames[row].target), lambda row: _summary(frames[row].prediction))
            kept, found = latest_visits(visits, contents)
            batch = super().process(*_as_sequences([frames[row] for row in kept]), None)
            whole[0].append(batch._replace(findings=[*batch.findings, *found]))
        return super().merge(whole, is_whole=is_whole, is_confirmed=is_confirmed)


def _frame_named(given: Any) -> tuple[str, int]:
    if is_path(given) and (match := _PHOTO.search(str(given))):
        return match[1], int(match[2])
    if isinstance(given, list | tuple) and len(given) == 2:
        sequence, number = (each.item() if hasattr(each, "item") else each for each in given)
        if isinstance(number, Integral):
            return str(sequence), int(number)
    problem = "Nothing says" if given is None else f"{excerpt(given)} does not say"
    raise InputError(f"{problem} which frame of which sequence this is. {_NAME_FRAMES}")


def _as_sequences(frames: Sequence[_Frame]) -> tuple[Dataset, Dataset | None]:
    """Return the predictions, and the targets if the batches had any."""
    by_name: dict[str, list[_Frame]] = defaultdict(list)
    for frame in frames:
        by_name[frame.sequence].append(frame)
    found, true = [], []
    for name, own in by_name.items():
        numbers, source = [each.number for each in own], f"the batches of {name!r}"
        targets = [each.target for each in own if each.target is not None]
        length = None if targets else len(own)  # With targets, the frames that were given are the sequence.
        found.append((name, joined(source, numbers, [each.prediction for each in own], length=length)))
        true += [(name, joined(f"the targets of {name!r}", numbers, targets))] if targets else []
    truth = Dataset.named("the targets", true, unit=UNIT) if true else None
    return Dataset.named("the batches", found, unit=UNIT), truth


def _hashed(target: Frame | None) -> bytes:
    return b"" if target is None else digest(target.boxes_xyxy, target.ids)


def _summary(prediction: Frame) -> list[float]:
    return [len(prediction.ids), prediction.ids.sum(), *prediction.boxes_xyxy.sum(axis=0)]
