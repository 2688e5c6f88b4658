"""Write predictions with other scores, and nothing else changed.

They are read again for this, since scoring leaves some detections out, and some rules move the boxes of the rest.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.collector import collector_paused
from cocobridge._core.columns import Classes, GroundTruth, Images, Key
from cocobridge._core.errors import InputError
from cocobridge._core.options import InputOptions, PathLike, is_path
from cocobridge._core.task import Samples, is_evaluator
from cocobridge._io.annotations.verified import on_known_images
from cocobridge._io.detections import read_predictions
from cocobridge._io.files.image_files import fill_sizes
from cocobridge._io.files.json_files import JsonLines, is_json_lines
from cocobridge._io.files.output import write_text
from cocobridge._io.files.source import Source
from cocobridge._io.formats import coco_results as coco
from cocobridge._io.formats import shards
from cocobridge._io.ground_truth import index_by_id, read_ground_truth
from cocobridge._io.live.outputs import content
from cocobridge._io.mapping.choice import map_predictions
from cocobridge._io.raw import ImageEntry, Predictions
from cocobridge._io.shapes.repairs import place
from cocobridge._io.writers.coco import as_plain, results_as_records
from cocobridge._tasks.detection.defaults import with_own_names
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.given import Given


@dataclass(frozen=True)
class _Gathered:
    """Stands for an `Evaluator`, so that the ranks that write nothing are not asked for their batches again."""

    batches: Samples

    def _given(self) -> Samples:
        return self.batches


def readable_twice(ground_truth: Any, predictions: Any, options: InputOptions) -> tuple[Any, Any]:
    """Hold on to what a generator or a pipe gives only once. A model's outputs may hold photos, so they are read."""
    if isinstance(predictions, Iterator):
        first = list(islice(predictions, 1))
        predictions = chain(first, predictions)
        if not coco.recognises(Source(first)):
            predictions = read_predictions(predictions, options if options.shape == "masks" else _every_shape(options))
    return _held(ground_truth), _held(predictions)


def _held(given: Any) -> Any:
    if is_evaluator(given):
        return _Gathered(given._given())
    if is_path(given) and Path(given).is_fifo():
        return Source(given)
    return list(given) if isinstance(given, Iterator) else given


@collector_paused()
def write_rescored(
    path: PathLike, ground_truth: Any, predictions: Any, run: Evaluation, rescore: Callable[[Floats], Floats]
) -> None:
    """`run` was loaded from these inputs. COCO results are copied, and any other format is converted to them."""
    predictions = Given(ground_truth, predictions, run.options, run.scoring).unpacked().predictions
    source = predictions if isinstance(predictions, Predictions) else Source.of(predictions)
    raw = read_predictions(source, run.options)
    scores = rescore(_as_fractions(raw, run)).tolist()
    whole: Any
    if isinstance(source, Source) and raw.format == "coco" and not isinstance(source.value, np.ndarray):
        whole = _coco_results(source, run.options)
        records = _those_read(whole["annotations"] if isinstance(whole, Mapping) else whole, raw)
    else:
        raw = _with_other_shapes(raw, read_predictions(source, _every_shape(run.options)))
        gt = run.benchmark.with_own_classes(read_ground_truth(ground_truth, run.options))
        whole = records = _converted(with_own_names(raw, gt, run.options, run.scoring), gt, run)
    records = [{**record, "score": score} for record, score in zip(records, scores, strict=True)]
    whole = {**whole, "annotations": records} if isinstance(whole, Mapping) else records
    write_text(path, json.dumps(whole, default=as_plain), sealed_as="calibrated results")


def _as_fractions(raw: Predictions, run: Evaluation) -> Floats:
    """Bring the scores to the scale on which the map was fitted."""
    were_divided = any(each.code == "percent-scores" and each.outcome == "note" for each in run.input_findings)
    scores = raw.scores / 100 if run.options.percent_scores or were_divided else raw.scores
    if not (inside := (scores >= 0) & (scores <= 1)).all():
        row = int(inside.argmin())
        raise InputError(
            f"{raw.where(row)}: the score {raw.scores[row]:g} is not a probability, so it cannot be calibrated."
        )
    return scores


def _coco_results(source: Source, options: InputOptions) -> Any:
    """Return a list of records, or a data set that has them as its `annotations`."""
    if shards.recognises(source):
        parts = [_coco_results(file, options) for file in shards.listed(source, options).files]
        listed = [record for part in parts for record in (part["annotations"] if isinstance(part, Mapping) else part)]
        return _joined_data_sets(parts) | {"annotations": listed} if isinstance(parts[0], Mapping) else listed
    return JsonLines(source).json if is_json_lines(source) else content(source)


def _joined_data_sets(parts: Sequence[Any]) -> dict[str, Any]:
    """Each shard may list its own images alone."""
    images = {image["id"]: image for part in parts if isinstance(part, Mapping) for image in part.get("images", ())}
    return {**parts[0], "images": list(images.values())} if images else dict(parts[0])


def _those_read(records: Sequence[Any], raw: Predictions) -> Sequence[Any]:
    """An image that several shards repeat is one image, and was read once."""
    if len(records) == len(raw.scores):
        return records
    ids, remaining = raw.image_ids or raw.images.values, iter(records)
    return [
        next(each for each in remaining if float(each["score"]) == score and _is_same_id(each["image_id"], ids[slot]))
        for slot, score in zip(raw.images.index.tolist(), raw.scores.tolist(), strict=True)
    ]


def _is_same_id(written: Any, key: Key) -> bool:
    return bool(written == key or str(written) == str(key))


def _every_shape(options: InputOptions) -> InputOptions:
    return replace(options, iou_type=None, letterbox=None)


def _with_other_shapes(scored: Predictions, whole: Predictions) -> Predictions:
    """Add the masks and keypoints that scoring had no use for, unless the same numbers were read as another shape."""
    if scored.boxes is None or whole.boxes is None or not np.array_equal(scored.boxes, whole.boxes, equal_nan=True):
        return scored
    return replace(
        scored,
        segmentations=whole.segmentations if scored.segmentations is None else scored.segmentations,
        keypoints=whole.keypoints if scored.keypoints is None else scored.keypoints,
    )


def _converted(raw: Predictions, gt: GroundTruth, run: Evaluation) -> list[dict[str, Any]]:
    """Return every detection in pixels, under the ground truth's ids wherever that has its image and class."""
    options = replace(run.options, drop_duplicates=False)
    skips_images = run.scoring.benchmark.skips_unknown_images or options.image_labels is not None
    known = on_known_images(raw, gt) if skips_images else raw
    mapped = map_predictions(known, gt, run.scoring.choices.reading(gt.classes, options))
    images, image_rows = gt.images, mapped.images
    if known is not raw:
        found = dict(zip(known.images.values, mapped.images.tolist(), strict=False))
        images, image_rows = _with_own_images(raw, gt.images, found, options)
    names = [(raw.names or {}).get(key, str(key)) if isinstance(key, int) else key for key in raw.classes.values]
    classes, labels = _with_own_classes(names, gt.classes, mapped.labels)
    wider = replace(gt, images=images, classes=classes)
    detections = place(raw, image_rows[raw.images.index], labels[raw.classes.index], wider, options)
    records = results_as_records(wider, detections)
    for record, slot in zip(records, raw.classes.index.tolist(), strict=True):
        if mapped.labels[slot] < 0 or run.scoring.choices.changes_classes:  # The id may not tell the model's class.
            record["class_name"] = names[slot]
    return records


def _with_own_images(
    raw: Predictions, images: Images, found: dict[Key, int], options: InputOptions
) -> tuple[Images, Ints]:
    """Add the images that were not `found`, under their own names. Also return the row of each predicted image."""
    unknown = [key for key in dict.fromkeys(raw.images.values) if key not in found]
    size = (1.0, 1.0) if images.in_fractions else (0.0, 0.0)
    entries = fill_sizes([ImageEntry(key, "", *raw.image_sizes.get(key, size)) for key in unknown], options.image_dir)
    sizes = np.vstack([images.sizes_wh, [(entry.width, entry.height) for entry in entries]])
    rows = found | dict(zip(unknown, count(len(images))))
    wider = Images((*images.ids, *unknown), (*images.file_names, *map(str, unknown)), sizes)
    return wider, np.array([rows[key] for key in raw.images.values], dtype=np.int64)


def _with_own_classes(names: Sequence[str], classes: Classes, labels: Ints) -> tuple[Classes, Ints]:
    """Give each class that is not scored an id that the ground truth does not use. Also return every label."""
    slots, labels = np.flatnonzero(labels < 0), labels.copy()
    labels[slots] = len(classes) + np.arange(len(slots))
    added = (names[slot] for slot in slots.tolist())
    unused = count(max((key for key in index_by_id(classes.ids) if isinstance(key, int)), default=0) + 1)
    return Classes((*classes.ids, *islice(unused, len(slots))), (*classes.names, *added), ()), labels
