"""The one vote on how predictions number their images and classes: read rightly, the best lie on their objects."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Ints
from cocobridge._core.columns import Classes, GroundTruth
from cocobridge._core.errors import InputError
from cocobridge._core.options import InputOptions
from cocobridge._engine.matching import Matcher
from cocobridge._engine.verdicts import judge
from cocobridge._geometry.bbox import Boxes
from cocobridge._io.raw import Predictions
from cocobridge._io.shapes.repairs import place

VOTERS = 20_000


class Votes(NamedTuple):
    """A row for each of the best detections."""

    key: Ints
    """Indexes `predictions.classes.values`."""
    label: Ints
    """Of the object that its box finds, whatever its class, or -1."""

    @property
    def cast(self) -> Bools:
        return self.label >= 0

    def agreeing(self, labels: Ints) -> Bools:
        """Mark the detections that lie on an object of their class, given the label of each key."""
        return np.asarray(self.cast & (labels[self.key] == self.label))


def vote(predictions: Predictions, images: Ints, gt: GroundTruth, options: InputOptions) -> Votes:
    """`images` has the image for each of `predictions.images.values`, negative for none."""
    rows = np.arange(len(predictions.scores))
    if len(rows) > (most := VOTERS if predictions.boxes is not None else VOTERS // 10):  # Masks cost more.
        rows = np.sort(np.argpartition(-predictions.scores, most)[:most])
    if predictions.boxes is not None and predictions.has_box is None:
        predictions = replace(predictions, segmentations=None, keypoints=None)
        options = replace(options, iou_type=None, letterbox=options.letterbox if options.input_size else None)
    image, label = images[predictions.images.index[rows]], np.full(len(rows), -1)
    known, never = np.flatnonzero(image >= 0), np.zeros_like(gt.crowd)
    plain = replace(gt, classes=Classes.unnamed(1), label=np.zeros_like(gt.label), crowd=never, difficult=never)
    try:
        found = place(predictions.take(rows[known]), image[known], 0 * known, gt, options)
        objects = judge(Matcher(plain, found, Boxes()), 0.5).object
        label[known[found.record[objects >= 0]]] = gt.label[objects[objects >= 0]]
    except InputError:  # Invalid boxes have no vote, and are refused afterwards.
        pass
    return Votes(predictions.classes.index[rows], label)


def outvotes(hits: Bools, other_hits: Bools, fitted: int = 0) -> bool:
    """A sign test, at three standard deviations. It asks for more if `fitted` classes were chosen by these votes."""
    wins, losses = int(np.count_nonzero(hits & ~other_hits)), int(np.count_nonzero(other_hits & ~hits))
    return wins > 0 and wins - losses >= math.sqrt((9 + 2 * fitted) * (wins + losses))
