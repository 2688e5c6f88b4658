"""supervision's live `Detections`. Classes go by `data["class_name"]`, or else index the sorted category ids."""

from typing import Any

from cocobridge._core.options import InputOptions
from cocobridge._io.files.source import Source
from cocobridge._io.live.outputs import entries, has, holds, read_outputs
from cocobridge._io.live.per_image import Output
from cocobridge._io.raw import Predictions


def recognises(source: Source) -> bool:
    return source.path is None and holds(source, _is_output)


def read(source: Source, options: InputOptions) -> Predictions:
    return read_outputs(source.name, entries(source, _is_output), _unpack, options, "index")


def _is_output(value: Any) -> bool:
    return has(value, "xyxy", "confidence", "class_id")


def _unpack(detections: Any) -> Output:
    return Output.of_supervision(detections, scores=detections.confidence, rotated=detections.data.get("xyxyxyxy"))
