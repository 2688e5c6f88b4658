"""MMDetection and MMRotate: data samples, live or pickled; `DetInferencer`'s output; and older per-class arrays.

Labels index the categories in the order of the annotation file.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._core.errors import InputError
from cocobridge._core.options import InputOptions
from cocobridge._core.progress import track
from cocobridge._io.files.folders import child, files_in
from cocobridge._io.files.source import Source
from cocobridge._io.live.outputs import entries, field, first_of, has, holds, preview, read_outputs
from cocobridge._io.live.per_image import Output, box_fields
from cocobridge._io.live.tensors import to_floats
from cocobridge._io.raw import Predictions

_INFERENCER_START = re.compile(rb'\W*(labels|scores|bboxes|masks)"\s*:')


def recognises(source: Source) -> bool:
    if not source.is_folder:
        return holds(_unwrapped(source), _is_output)
    first = map(Source, _inferencer_files(source)[:1])  # Its start is checked first, since a shard may be large.
    return any(_INFERENCER_START.match(file.head) and _is_instances(file.json) for file in first)


def read(source: Source, options: InputOptions) -> Predictions:
    unpack = partial(_unpack, mask_scores=options.shape == "masks")
    if source.is_folder:
        files = _inferencer_files(source)
        if not files:
            raise InputError(f"{source.name} holds no JSON files. Run DetInferencer with no_save_pred=False.")
    elif source.path and options.image_list is None and _is_instances(preview(source)):
        files = [source.path]
    else:
        return read_outputs(source.name, entries(_unwrapped(source), _is_output), unpack, options, "listed")
    found = ((file.name, Source(file).json) for file in track(files, "Reading predictions"))
    return replace(read_outputs(source.name, found, unpack, options, "listed"), images_by="name")


def _unwrapped(source: Source) -> Source:
    """`DetInferencer` returns its outputs under "predictions"."""
    value = preview(source)
    wrapped = isinstance(value, dict) and isinstance(value.get("predictions"), list)
    return Source(value["predictions"]) if wrapped else source


def _inferencer_files(source: Source) -> list[Path]:
    assert source.path is not None
    return files_in(child(source.path, "preds") or source.path, [".json"], deep=False)


def _is_output(value: Any) -> bool:
    return has(value, "pred_instances") or _is_instances(value) or _is_per_class(value) or _is_with_masks(value)


def _is_instances(value: Any) -> bool:
    return has(value, "labels", "bboxes")


def _is_per_class(value: Any) -> bool:
    first = first_of(value)
    return isinstance(first, np.ndarray) and first.shape[1:] in ((5,), (6,))


def _is_with_masks(value: Any) -> bool:
    return _is_per_class(first_of(value)) and len(value) == 2 and isinstance(first_of(value[1]), list)


def _unpack(value: Any, *, mask_scores: bool) -> Output:
    """With `mask_scores`, a mask's own score replaces that of its box, as in MMDetection's mask evaluation."""
    if isinstance(value, list | tuple):
        return _unpack_per_class(*(value if _is_with_masks(value) else (value, None)), mask_scores=mask_scores)
    instances = field(value, "pred_instances") if has(value, "pred_instances") else value
    boxes, masks = field(instances, "bboxes"), field(instances, "masks")
    if masks is not None and boxes is not None and not to_floats(boxes).any():
        boxes = None  # Models without boxes, such as SOLO, fill them with zeros.
    return Output(
        scores=field(instances, "mask_scores" if mask_scores and has(instances, "mask_scores") else "scores"),
        labels=field(instances, "labels"),
        **box_fields(boxes, "radians-clockwise"),
        masks=masks,
        row_names=field(instances, "label_names"),
        image_name=field(value, "img_path"),
        image_id=_image_id(value),
    )


def _image_id(sample: Any) -> Any:
    """Return the image id, but not the 0 that `inference_detector` gives to every array."""
    image_id = field(sample, "img_id")
    return None if has(sample, "img_path") and field(sample, "img_path") is None and image_id == 0 else image_id


def _unpack_per_class(boxes: Any, masks: Any, *, mask_scores: bool) -> Output:
    """Per class, rows of a box and a score. The masks are lists per class, or a pair of those and their scores."""
    width = next((rows.shape[1] for rows in boxes if len(rows)), 5)
    table = np.concatenate([to_floats(rows).reshape(len(rows), width) for rows in boxes])
    scores: Iterable[Any] = table[:, -1]
    if isinstance(masks, tuple):
        masks, own_scores = masks
        scores = list(chain.from_iterable(own_scores)) if mask_scores else scores
    return Output(
        scores=scores,
        labels=np.repeat(np.arange(len(boxes)), [len(rows) for rows in boxes]),
        **box_fields(table[:, :-1] if masks is None or table[:, :4].any() else None, "radians-clockwise"),
        masks=None if masks is None else chain.from_iterable(masks),
    )
