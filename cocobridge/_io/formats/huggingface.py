"""One dict per image, as Hugging Face's post-processing and torchvision's models return them, live or saved.

Labels are taken as category ids, which they are for torchvision and the models trained on COCO. `--names` gives another
model's `id2label`.
"""

from collections.abc import Mapping
from typing import Any

from cocobridge._core.options import InputOptions
from cocobridge._io.files.source import Source
from cocobridge._io.live.outputs import entries, first_of, has, holds, read_outputs
from cocobridge._io.live.per_image import Output
from cocobridge._io.live.tensors import to_numpy
from cocobridge._io.raw import Predictions


def recognises(source: Source) -> bool:
    return holds(source, _is_output)


def read(source: Source, options: InputOptions) -> Predictions:
    return read_outputs(source.name, entries(source, _is_output), _unpack, options, "ids")


def _is_output(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return has(first_of(value), "score", "label", "box")
    return has(value, "labels", "boxes") or has(value, "labels", "masks") or has(value, "segments_info")


def _unpack(found: Any) -> Output:
    if isinstance(found, list):
        return _unpack_pipeline(found)
    if "segments_info" in found:
        return _unpack_segments(found["segmentation"], found["segments_info"])
    names = found.get("label_names", found.get("text_labels"))
    return Output.of_dict(found, scores=found.get("scores"), row_names=names)


def _unpack_pipeline(records: list[Any]) -> Output:
    return Output(
        scores=[record["score"] for record in records],
        labels=[record["label"] for record in records],
        boxes_xyxy=[[record["box"][key] for key in ("xmin", "ymin", "xmax", "ymax")] for record in records],
    )


def _unpack_segments(segmentation: Any, segments: list[Any]) -> Output:
    """`segmentation` is a map of segment ids, or with `return_binary_maps` one mask per segment."""
    if not segments:
        return Output()
    maps = to_numpy(segmentation)
    return Output(
        scores=[segment["score"] for segment in segments],
        labels=[segment["label_id"] for segment in segments],
        masks=maps if maps.ndim == 3 else (maps == segment["id"] for segment in segments),
    )
