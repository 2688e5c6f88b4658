"""LibreYOLO: `predictions.json`, live `Results`, and the dicts that its validators pass on.

Its JSON is plain COCO results, and is read as such unless the format is named. Validated on YOLO labels, it numbers
classes from 0, and images from 0 in the order of their names.
"""

from dataclasses import replace
from typing import Any

from cocobridge._core.options import InputOptions
from cocobridge._io.files.source import Source
from cocobridge._io.formats import ultralytics
from cocobridge._io.formats.coco_results import read_records
from cocobridge._io.live.outputs import entries, has, holds, read_outputs
from cocobridge._io.live.per_image import Output
from cocobridge._io.live.tensors import to_floats
from cocobridge._io.raw import Predictions


def recognises(source: Source) -> bool:
    return holds(source, ultralytics.is_output) or holds(source, _is_output)


def read(source: Source, options: InputOptions) -> Predictions:
    if holds(source, ultralytics.is_output):
        return ultralytics.read_results(source, options)
    if holds(source, _is_output):
        return read_outputs(source.name, entries(source, _is_output), _unpack, options, "index")
    return replace(read_records(source, options), other_labels=("index",))


def _is_output(value: Any) -> bool:
    return isinstance(value, dict) and (has(value, "boxes", "classes") or list(value) == ["obb"])


def _unpack(found: dict[str, Any]) -> Output:
    if found.get("obb") is not None:
        table = to_floats(found["obb"]).reshape(-1, 7)
        return Output(scores=table[:, 5], labels=table[:, 6], rotated=table[:, :5], angles="radians-clockwise")
    return Output(
        scores=found.get("scores"),
        labels=found["classes"],
        boxes_xyxy=found["boxes"],
        masks=found.get("masks"),
        keypoints=found.get("keypoints"),
    )
