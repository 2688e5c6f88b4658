"""Refuse rows that cannot be scored, and detect input that would give misleading metrics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cocobridge._checks.chance import Agreement, at_chance, boxes_agree, neighbouring_image, spread_out
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints, first_of_run, stable_order
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.shapes.boxes import LAYOUTS, to_xywh
from cocobridge._io.samples.tracks import Tracks, Video
from cocobridge._tasks.track.pairs import overlapping
from cocobridge._tasks.track.rules import MOT_CLASSES, ScoredRows, TrackRules, mot_classes

_FEWEST_BOXES, _FEWEST_FRAMES, _FEWEST_OBJECTS = 20, 20, 5
_CHECKED_FRAMES = 48


def in_frames_of(truth: Video, tracks: Tracks, length: int | None) -> Tracks:
    """Number the frames as the benchmark does, refuse one that the sequence lacks, and order the rows by frame."""
    first = truth.first_frame
    frames = tracks.frames if tracks.first_frame is None else tracks.frames + (first - tracks.first_frame)
    if (outside := (frames < first) | (frames >= first + (length or np.inf))).any():
        row = int(outside.argmax())
        span = f"run from {first} to {first + length - 1}" if length else f"start at {first}"
        advice = f"Count the frames from {first}" + (", and check that this is the right sequence." if length else ".")
        raise InputError(
            f"{tracks.where(row)}: the frame is {frames[row]}, but this sequence's frames {span}. {advice}"
        )
    return replace(tracks, frames=frames).by_frame()


def refuse_repeated_ids(tracks: Tracks) -> None:
    """Refuse an id that appears twice in a frame. The rows must be sorted by frame."""
    order = stable_order(tracks.ids - tracks.ids.min(initial=0))
    if not (is_new := first_of_run(tracks.ids[order]) | first_of_run(tracks.frames[order])).all():
        earlier, row = order[is_new.argmin() - 1 :][:2].tolist()
        raise InputError(
            f"{tracks.where(row)}: the id {tracks.ids[row]} appears twice in frame {tracks.frames[row]}. It first "
            f"appears at {tracks.where(earlier)}. Give each object its own id, and keep only one run in each file."
        )


def refuse_detections(video: Video, tracks: Tracks) -> None:
    if len(tracks.ids) and (tracks.ids < 0).all():
        raise InputError(
            f"{video.source} seems to hold a detector's boxes, because none has a track id. Run a tracker on them, or "
            f"score them with {flag(task='detect')}."
        )


def refuse_invalid_truth(video: Video, truth: Tracks, rules: TrackRules) -> None:
    if truth.scores is not None and 2 * np.count_nonzero(truth.scores != np.floor(truth.scores)) > len(truth.ids):
        raise InputError(f"{video.source} has scores, as a tracker's output does. Give the ground truth first.")
    if rules.is_kitti:
        for name in truth.names.values():
            refuse_repeated_ids(truth.take(truth.are_named(name) & (truth.ids >= 0)))
        return
    if (negative := truth.ids < 0).any():
        raise InputError(
            f"{truth.where(int(negative.argmax()))}: this ground truth box has no id. Give each object an id of 0 or "
            "more."
        )
    refuse_repeated_ids(truth)
    if rules.scored_truth == "pedestrians" and (classes := mot_classes(truth)) is not None:
        unknown = (classes < MOT_CLASSES[0]) | (classes > MOT_CLASSES[-1])
        if unknown.any():
            raise InputError(
                f"{truth.where(int(unknown.argmax()))}: the class {classes[unknown][0]} is not one of MOT17's "
                f"classes, which are 1 to 13. To score the boxes of every class, pass {flag(rules='mot15')}.",
                fix={"rules": "mot15"},
            )


def check_matches(place: str, truth: Tracks, found: Tracks, metrics: Mapping[str, float]) -> Iterator[Finding]:
    hits, possible = metrics["TP"], metrics["TP"] + min(metrics["FN"], metrics["FP"])
    if possible < _FEWEST_BOXES or hits >= possible / 2:
        return
    for layout, words in LAYOUTS.items() if hits < possible / 5 else ():
        pairs = overlapping(truth.frames, truth.corners(), found.frames, replace(found, box_format=layout).corners())
        fitting = len(np.unique(pairs.predicted[pairs.overlap >= 0.5]))
        if layout != found.box_format and fitting > max(possible / 2, 3 * hits):
            message = (
                f"{fitting:,} of the {len(found.ids):,} predicted boxes for {place} match the ground truth when read "
                f"as {words}, but only {hits:,} match when read as {LAYOUTS[found.box_format]}. Pass "
                f"{flag(box_format=layout)}."
            )
            yield Finding("box-format", message, {"box_format": layout})
            return
    frames, agreement = spread_out(np.unique(truth.frames), _CHECKED_FRAMES), _agreement(truth, found)
    if neighbour := neighbouring_image(agreement, frames, int(truth.frames.max()) + 1):
        message = (
            f"The predicted boxes for {place} {neighbour.in_words()}. Unless the tracker lags behind its objects, "
            "check that both sides number the frames alike."
        )
        yield Finding("image-numbering", message).as_warning()
    elif hits < possible / 20:
        message = (
            f"Only {hits:,} of the {len(found.ids):,} predicted boxes for {place} match the ground truth. Check that "
            "they belong to this sequence, and that they are in pixels of the original frames."
        )
        yield Finding("tracks-far-off", message)
    elif len(frames) >= _FEWEST_FRAMES and at_chance(agreement, _agreement(truth, truth), frames):
        message = (
            f"The predicted boxes for {place} fit the objects of their own frame no better than those of a random "
            "other frame. Check that they belong to this sequence, and that each has the number of its frame."
        )
        yield Finding("at-chance", message)


def _agreement(truth: Tracks, found: Tracks) -> Agreement:
    """Two frames agree by the mean IoU of the objects of one with the boxes of the other, where those find them."""
    corners = truth.corners(), found.corners()

    def of_pair(*frames: int) -> float:
        true, predicted = (
            boxes[slice(*side.frames.searchsorted([frame, frame + 1]))]
            for boxes, side, frame in zip(corners, (truth, found), frames, strict=True)
        )
        return boxes_agree(to_xywh(true, "xyxy"), to_xywh(predicted, "xyxy"))

    return lambda truths, predictions: np.array([*map(of_pair, truths.tolist(), predictions.tolist())])


def check_frames(
    place: str, classes: Sequence[ScoredRows], given: int | None, length: int | None, hits: float
) -> Iterator[Finding]:
    """Check that the predictions cover the sequence. `given` is their number of frames, which a file does not show."""
    true = np.concatenate([each.pairs.true_frames for each in classes])
    predicted = np.concatenate([each.pairs.predicted_frames for each in classes])
    true_ids, ids = (np.concatenate(side) for side in zip(*(each[1:] for each in classes), strict=True))
    needed = length or (int(np.ptp(true)) + 1 if len(true) else 0)
    advice = "Track every frame, or cut the ground truth to the same frames."
    if given is not None:
        if given < needed:
            message = (
                f"The predictions for {place} have {counted(given, 'frame')}, but the sequence has {needed:,}. {advice}"
            )
            yield Finding("partial-predictions", message)
    elif (unseen := _share_outside(predicted, true, true_ids)) and hits >= (1 - unseen) * len(true) / 2:
        message = (
            f"The predictions for {place} cover only the frames {predicted.min():,} to {predicted.max():,}, but "
            f"{unseen:.0%} of the ground truth boxes are in other frames. {advice}"
        )
        yield Finding("partial-predictions", message)
    if (extra := _share_outside(true, predicted, ids)) and hits >= len(true) / 2:
        message = (
            f"The ground truth of {place} covers the frames {true.min():,} to {true.max():,}, but {extra:.0%} of the "
            "predicted boxes are in other frames, where they count as false positives. Check that those frames are "
            "labelled."
        )
        yield Finding("extra-images", message)


def _share_outside(span: Ints, frames: Ints, ids: Ints) -> float:
    """Return the share of the rows before the first frame of `span` or after its last, or 0 if that may be chance."""
    if not len(span):
        return 0
    outside = (frames < span.min()) | (frames > span.max())
    is_long = len({*frames[outside].tolist()}) >= _FEWEST_FRAMES and len({*ids[outside].tolist()}) >= _FEWEST_OBJECTS
    return float(outside.mean()) if is_long and outside.mean() >= 0.2 else 0
