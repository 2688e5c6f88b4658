"""Masks, whose overlap pycocotools measures."""

from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as mask_api

from cocobridge._core.arrays import Bools, Floats, first_of_run
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.options import InputOptions, IouType
from cocobridge._core.progress import track
from cocobridge._core.shapes.masks import decode
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.rules import Rules
from cocobridge._geometry.mask_repairs import mask_repairs

_BATCH = 2**22


class Masks(Geometry):
    name: ClassVar[IouType] = "segm"
    title = "Masks"
    seconds_a_detection = 1e-5

    def pairs(self, groups: Groups, rules: Rules, crowd: Bools) -> Iterator[Pairs]:
        """One call a group: pycocotools decodes each mask once, and skips the pairs whose boxes do not meet."""
        bounds = np.append(np.flatnonzero(first_of_run(groups.group)), len(groups.group))
        for group in track(np.flatnonzero(groups.counts[bounds[:-1]]).tolist(), "Comparing masks"):
            assert groups.gt.masks is not None
            assert groups.detections.masks is not None
            first = bounds[group]
            objects = groups.objects[first : bounds[group + 1]]
            truth = groups.gt.masks.rles(objects)
            positions = groups.ranking.by_group[groups.starts[first] : groups.starts[first] + groups.counts[first]]
            step = max(1, _BATCH // len(objects))
            for start in range(0, len(positions), step):
                block = positions[start : start + step]
                iou = mask_api.iou(groups.detections.masks.rles(groups.ranking.rows[block]), truth, crowd[objects])
                down, across = np.nonzero(iou >= groups.floor)
                yield Pairs(block[down], objects[across], iou[down, across])

    def candidates(self, gt: GroundTruth, found: Detections, options: InputOptions) -> Iterator[Candidate]:
        return mask_repairs(gt, found, options)

    def detection_area(self, detections: Detections, rules: Rules) -> Floats:
        masks = detections.masks
        return masks.areas if rules.detection_area == "mask" and masks is not None else detections.area

    def outline(self, rows: GroundTruth | Detections, row: int) -> list[Floats]:
        """Trace the pixels, which are what is scored even of a polygon."""
        from contourpy import contour_generator

        assert rows.masks is not None
        (rle,) = rows.masks.rles(np.array([row]))
        x, y, width, height = mask_api.toBbox(rle).astype(int)
        pixels = np.pad(decode(rle)[y : y + height, x : x + width], 1)
        return [np.asarray(line) + np.array([x, y]) - 0.5 for line in contour_generator(z=pixels).lines(0.5)]

    def hashed(self, gt: GroundTruth) -> list[bytes | NDArray[Any]]:
        *without_boxes, _ = super().hashed(gt)
        if gt.masks is None:
            return without_boxes
        return [msgspec.msgpack.encode(gt.masks.shapes.tolist()), *without_boxes, gt.masks.sizes_hw]


GEOMETRY = Masks
