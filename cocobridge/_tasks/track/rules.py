"""Each benchmark's rules, which of them a ground truth calls for, and which rows they leave to be scored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._io.samples.pairing import Dataset
from cocobridge._io.samples.tracks import Tracks, Video
from cocobridge._tasks.track.pairs import EPSILON, Pairs, best_in_each_frame, overlapping

PEDESTRIAN = 1
MOT_CLASSES = range(1, 14)
KITTI_NEIGHBOURS = {"car": "van", "pedestrian": "person"}
"""The classes that KITTI scores, each with the similar class whose boxes are ignored."""
OF_MOT_CHALLENGE = re.compile(r"MOT(\d\d)-\d\d", re.IGNORECASE)
OUTWEIGHS_ANY_IOU = 1000

_LEAST_HEIGHT, _MOST_OCCLUSION = 25, 2


@dataclass(frozen=True)
class TrackRules:
    distractors: tuple[int, ...] = (2, 7, 8, 12)
    scored_truth: Literal["pedestrians", "every class", "cars and pedestrians"] = "pedestrians"
    least_score: float | None = None
    threshold: Literal["IoU >= 0.5", "1 - IoU <= 0.5"] = "IoU >= 0.5"
    kept_pairs: Literal["the previous frame", "any earlier frame"] = "the previous frame"
    new_pairs: Literal["the greatest total IoU", "the most pairs"] = "the greatest total IoU"
    mostly_tracked: Literal["above 0.8", "at least 0.8"] = "above 0.8"
    fragments: Literal["any gap", "only a miss"] = "any gap"
    motp: Literal["IoU", "1 - IoU"] = "IoU"
    hota: bool = True

    @property
    def is_kitti(self) -> bool:
        return self.scored_truth == "cars and pedestrians"

    def reach_threshold(self, iou: Floats, slack: float = EPSILON) -> Bools:
        return iou >= 0.5 - slack if self.threshold == "IoU >= 0.5" else 1 - iou <= 0.5


_MOT15 = TrackRules(distractors=(), scored_truth="every class")
_MOTMETRICS = replace(
    _MOT15,
    least_score=-1,
    threshold="1 - IoU <= 0.5",
    kept_pairs="any earlier frame",
    new_pairs="the most pairs",
    mostly_tracked="at least 0.8",
    fragments="only a miss",
    motp="1 - IoU",
    hota=False,
)
PRESETS = {
    "mot17": TrackRules(),
    "mot15": _MOT15,
    "mot20": TrackRules(distractors=(2, 6, 7, 8, 12)),
    "kitti": TrackRules(distractors=(), scored_truth="cars and pedestrians"),
    "motmetrics": _MOTMETRICS,
    "motmetrics-cleaned": replace(_MOTMETRICS, distractors=(2, 7, 8, 12), scored_truth="pedestrians"),
}
CAUSES = {
    "distractors": "The ground truth classes whose matching predictions are ignored",
    "scored_truth": "The ground truth boxes that are scored, if their flag is not 0",
    "least_score": "The score below which a predicted box is dropped",
    "threshold": "The test for a match, which matters when the IoU is exactly 0.5",
    "kept_pairs": "The frame whose matches are kept before new ones are made",
    "new_pairs": "What is maximised when the remaining boxes are matched",
    "mostly_tracked": "The fraction of its frames in which an object must be found to count as mostly tracked",
    "fragments": "What interrupts a track",
    "motp": "What MOTP is the mean of",
    "hota": "Whether HOTA is computed",
}


def default_rules(truth: Dataset) -> tuple[str, str] | None:
    """Return the rules that fit a ground truth and the reason, or None if it has only boxes and ids in memory."""
    videos: Sequence[Video] = truth.items
    if any(video.is_kitti for video in videos):
        return "kitti", "is in KITTI's layout"
    named = zip(truth.names or (), videos, strict=False)
    matches = (OF_MOT_CHALLENGE.search(f"{name} {Path(video.source).parent.parent.name}") for name, video in named)
    years = {match and match[1] for match in matches}  # The folder names the sequence of gt/gt_val_half.txt.
    if years == {"20"}:
        return "mot20", "has the sequences of MOT20"
    if years and years <= {"16", "17"}:
        return "mot17", "has the sequences of MOT16 or MOT17"
    listed: set[int] = set()
    scored: set[int] = set()
    has_flags = False
    for tracks in (video.read() for video in videos):
        has_flags |= tracks.scores is not None
        if (classes := mot_classes(tracks)) is not None:
            listed.update(classes.tolist())
            scored.update(classes[are_flagged(tracks)].tolist())
    if not listed:
        return ("mot15", "has no classes") if has_flags else None
    if scored <= {PEDESTRIAN} and listed <= {*MOT_CLASSES}:
        return "mot17", "has the classes of MOT17"
    return "mot15", "has its own classes"


class ScoredRows(NamedTuple):
    """The rows of one class in one sequence that are scored."""

    pairs: Pairs
    true_ids: Ints
    predicted_ids: Ints


def scored_in_mot(truth: Tracks, found: Tracks, rules: TrackRules) -> ScoredRows:
    """Select the rows to score. A prediction that matches a distractor is removed, and other unscored boxes are not."""
    if rules.least_score is not None and found.scores is not None:
        found = found.take(~(found.scores < rules.least_score))
    origin = 0 if rules.threshold == "IoU >= 0.5" else 1  # py-motmetrics takes 1 from every x and y.
    pairs = overlapping(truth.frames, truth.corners(origin), found.frames, found.corners(origin))
    true, predicted = are_scored_in_mot(truth, rules), np.ones(len(found.ids), dtype=bool)
    if (classes := mot_classes(truth)) is not None and (are_distractors := np.isin(classes, rules.distractors)).any():
        paired = _paired(pairs, rules, are_distractors)
        predicted[paired.predicted[are_distractors[paired.true]]] = False
    return ScoredRows(pairs.among(true, predicted), truth.ids[true], found.ids[predicted])


def scored_in_kitti(truth: Tracks, found: Tracks, name: str, rules: TrackRules) -> ScoredRows:
    """Select the rows that KITTI scores for one class. `found` holds only the predictions of that class."""
    regions = truth.take(truth.are_named("dontcare"))
    truth = truth.take(truth.are_named(name, KITTI_NEIGHBOURS[name]) & (truth.ids >= 0))
    true = truth.are_named(name)
    if truth.hidden is not None:
        truncated, occluded = np.trunc(truth.hidden.T)
        true &= (truncated <= 0) & (occluded <= _MOST_OCCLUSION)
    corners = found.corners()
    inside = overlapping(regions.frames, regions.corners(), found.frames, corners, of_predicted_area=True)
    predicted = corners[:, 3] - corners[:, 1] > _LEAST_HEIGHT
    predicted[inside.predicted[inside.overlap > 0.5 + EPSILON]] = False
    pairs = overlapping(truth.frames, truth.corners(), found.frames, corners)
    paired = _paired(pairs, rules)
    predicted[paired.predicted] = true[paired.true]
    return ScoredRows(pairs.among(true, predicted), truth.ids[true], found.ids[predicted])


def _paired(pairs: Pairs, rules: TrackRules, needed: Bools | None = None) -> Pairs:
    close = pairs.where(np.flatnonzero(rules.reach_threshold(pairs.overlap)))
    weights = close.overlap + OUTWEIGHS_ANY_IOU * (rules.new_pairs == "the most pairs")
    return close.where(best_in_each_frame(close, weights, needed))


def mot_classes(truth: Tracks) -> Ints | None:
    """Return the classes, if the file has MOTChallenge's flag column and they therefore have MOTChallenge's meaning."""
    return None if truth.scores is None else truth.classes


def are_scored_in_mot(truth: Tracks, rules: TrackRules) -> Bools:
    classes = mot_classes(truth) if rules.scored_truth == "pedestrians" else None
    return are_flagged(truth) if classes is None else are_flagged(truth) & (classes == PEDESTRIAN)


def are_flagged(truth: Tracks) -> Bools:
    """Mark the boxes whose flag is not 0. The flag is in the column of the scores, and is truncated to an integer."""
    return np.ones(len(truth.ids), dtype=bool) if truth.scores is None else ~(np.abs(truth.scores) < 1)
