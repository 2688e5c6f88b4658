"""torchmetrics' `MeanAveragePrecision` on cocobridge's engine."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise, product, zip_longest
from typing import Any

import msgspec
import numpy as np
from pycocotools import mask as mask_api

from cocobridge._core.arrays import Floats, Ints, offsets
from cocobridge._core.columns import Classes, Detections, GroundTruth, Images
from cocobridge._core.errors import InputError, InputWarning, OptionError
from cocobridge._core.findings import emit_warnings
from cocobridge._core.options import InputOptions
from cocobridge._core.shapes.masks import Masks, decode
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.operating_point import count_by_image, operating_point
from cocobridge._engine.verdicts import check_iou_threshold, judge
from cocobridge._geometry import geometry_named
from cocobridge._io.live.outputs import read_outputs
from cocobridge._io.live.per_image import Output
from cocobridge._io.live.tensors import to_floats, to_numpy
from cocobridge._io.shapes.masks import Rle, build_masks
from cocobridge._tasks.detection.benchmarks.torchmetrics import TorchMetrics
from cocobridge._tasks.detection.compat.arrays import accumulate
from cocobridge.integrations._common import importing

with importing("torchmetrics", "Run: pip install torchmetrics torchvision"):
    import torch
    from torchmetrics.detection import MeanAveragePrecision as _Original
    from torchmetrics.detection.helpers import _input_validator
    from torchvision.ops import box_convert

__all__ = ["MeanAveragePrecision"]

_COLUMNS: dict[str, int | slice] = {"boxes": slice(0, 4), "labels": 4, "scores": 5, "iscrowd": 6, "area": 7}
"""The columns of a table that has a row for each object or detection. Boxes are xywh, and a missing value is 0."""
_WIDTH = 8
_FOR_MASKS = InputOptions(iou_type="segm")


class _Rows(msgspec.Struct, array_like=True):
    """The objects or the detections of one image."""

    table: bytes
    masks: list[Rle]


class _Image(msgspec.Struct, array_like=True):
    id: str | None
    truth: _Rows
    found: _Rows


class MeanAveragePrecision(_Original):  # type: ignore[misc]
    """A replacement for `torchmetrics.detection.MeanAveragePrecision`, with the same arguments, keys and numbers.

    It adds the operating point: `micro_precision`, `micro_recall`, `micro_f1`, the same for `macro`, `tp`, `fp` and
    `fn`. As in the original, a metric that is undefined is -1.

    Args:
        score_threshold: The lowest score that counts at the operating point.
        iou_threshold: The lowest overlap that counts as a match at the operating point. It is separate from
            `iou_thresholds`, over which AP is averaged as in the original.
    """

    full_state_update = False

    def __init__(self, *args: Any, score_threshold: float = 0.5, iou_threshold: float = 0.5, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_iou_threshold(iou_threshold)
        if not (isinstance(score_threshold, int | float | np.floating) and math.isfinite(score_threshold)):
            raise OptionError(f"The score threshold is {score_threshold!r}; give a finite number, such as 0.5.")
        self.score_threshold, self.iou_threshold = float(score_threshold), iou_threshold
        # Metrics of a collection share a state if its name and first batch are equal, so the name says how it is read.
        self._state_name = "_".join(["batches", self.box_format, *sorted(self.iou_type)])
        self.add_state(self._state_name, default=[], dist_reduce_fx=None)

    def update(self, preds: Sequence[Mapping[str, Any]], target: Sequence[Mapping[str, Any]]) -> None:
        """Add one batch. It is kept as one tensor of bytes, with masks in run-length form."""
        _input_validator(preds, target, iou_type=self.iou_type)
        if not preds:
            return
        ids = [str(to_numpy(each["image_id"]).tolist()) if "image_id" in each else None for each in target]
        truth, found = self._read(target, "target", ("iscrowd", "area")), self._read(preds, "preds", ("scores",))
        images = list(map(_Image, ids, truth, found))
        if any(len({mask.size for mask in each.truth.masks[:1] + each.found.masks[:1]}) > 1 for each in images):
            message = "Predicted masks have another size than the target's, and match nothing. Resize them."
            emit_warnings([InputWarning("mask-size", message)])
        getattr(self, self._state_name).append(_packed(images).to(preds[0]["scores"].device))

    def compute(self) -> dict[str, Any]:
        """Return the original's metrics, and the operating point."""
        gt, found = _columns(self._images(), has_masks="segm" in self.iou_type)
        metrics: dict[str, Any] = {}
        for iou_type in self.iou_type:
            matcher = Matcher(gt, found, geometry_named(iou_type), floor=min(self.iou_threshold, *self.iou_thresholds))
            values = self._averages(matcher) | self._operating_point(matcher)
            prefix = f"{iou_type}_" if len(self.iou_type) > 1 else ""
            metrics |= {prefix + key: value for key, value in values.items()}
        return metrics | {"classes": torch.tensor(gt.classes.ids, dtype=torch.int32)}

    def tm_to_coco(self, name: str = "tm_map_input") -> None:
        """Save the batches so far as COCO files, as the original does."""
        original = _Original(box_format="xywh", iou_type=self.iou_type)
        original.warn_on_many_detections = False
        for image in self._images():
            original.update([_as_tensors(image.found)], [_as_tensors(image.truth)])
        original.tm_to_coco(name)

    def _read(self, given: Sequence[Mapping[str, Any]], side: str, further: Sequence[str]) -> list[_Rows]:
        """Copy each column of a batch from its device in one piece."""
        starts = offsets(np.array([each["labels"].shape[0] for each in given])).tolist()
        table = np.zeros((starts[-1], _WIDTH))
        filled = [each for each in given if each["labels"].shape[0]]
        for name in ("labels", *further):
            if any(name in each for each in filled):
                table[:, _COLUMNS[name]] = _joined(filled, name, side)
        if filled and "bbox" in self.iou_type:  # They are converted in their own precision, as the original does.
            boxes = box_convert(torch.cat([each["boxes"] for each in filled]), self.box_format, "xywh")
            table[:, _COLUMNS["boxes"]] = to_floats(boxes)
        _check_values(table, side)
        masks = _run_lengths(filled, side) if "segm" in self.iou_type else []
        return [_Rows(table[start:end].tobytes(), masks[start:end]) for start, end in pairwise(starts)]

    def _images(self) -> list[_Image]:
        return [image for batch in getattr(self, self._state_name) for image in _unpacked(batch)]

    def _sync_dist(self, dist_sync_fn: Callable[..., Any], process_group: Any = None) -> None:
        """Gather in one call, so that the ranks may have seen any number of images."""
        batches = getattr(self, self._state_name)
        device = batches[0].device if batches and self.device.type == "cpu" else self.device
        ranks = dist_sync_fn(_packed(self._images()).to(device), group=process_group or self.process_group)
        setattr(self, self._state_name, [_packed(_as_dealt(list(map(_unpacked, ranks)))).to(device)])

    def _averages(self, matcher: Matcher) -> dict[str, Any]:
        gt, found, caps = matcher.gt, matcher.detections, self.max_detection_thresholds
        images, is_empty = np.arange(len(gt.images)), not len(gt.images)
        if "bbox" not in self.iou_type:  # The original then leaves out the images without objects.
            images, is_empty = np.unique(gt.image), not (len(gt) and len(found))
            if not (kept := np.isin(found.image, images)).all():
                matcher = matcher.on(gt, found.take(kept), matcher.floor)
        rules = replace(
            TorchMetrics.base_rules,
            iou_thresholds=tuple(map(float, self.iou_thresholds)),
            recall_grid=tuple(map(float, self.rec_thresholds)),
            max_dets=caps[-1],
            recall_caps=tuple(caps),
        )
        pooled = matcher if self.average == "macro" else _without_classes(matcher)
        curves = Curves(pooled.match(rules))
        # pycocotools has no mAP unless 100 is among the caps.
        headline = caps[-1] if self._coco_backend.backend == "faster_coco_eval" else 100 if 100 in caps else None
        undefined, grid = np.empty((0, 0, len(gt.classes))), np.array(rules.iou_thresholds)
        sizes = list(enumerate(each.name for each in rules.size_ranges))[1:]
        arrays = {
            "map": undefined if headline is None else curves.precision(0, headline),
            **{f"map_{iou}": curves.precision(0, caps[-1])[grid == iou / 100] for iou in (50, 75)},
            **{f"map_{name}": curves.precision(size, caps[-1]) for size, name in sizes},
            **{f"mar_{cap}": curves.recall(0, cap) for cap in caps},
            **{f"mar_{name}": curves.recall(size, caps[-1]) for size, name in sizes},
        }
        metrics = {key: _tensor(-1 if is_empty else _mean(values)) for key, values in arrays.items()}
        if self.extended_summary and not is_empty:
            extended = accumulate(curves)
            metrics["ious"] = _overlaps(pooled, images, caps[-1])
            metrics |= {key: torch.from_numpy(extended[key]) for key in ("precision", "recall", "scores")}
        by_class: Any = [[-1], [-1]]
        if self.class_metrics:
            curves = curves if pooled is matcher else Curves(matcher.match(rules))
            precision = undefined if headline is None else curves.precision(0, headline)
            by_class = [list(map(_mean, np.moveaxis(each, -1, 0))) for each in (precision, curves.recall(0, caps[-1]))]
        return metrics | {"map_per_class": _tensor(by_class[0]), f"mar_{caps[-1]}_per_class": _tensor(by_class[1])}

    def _operating_point(self, matcher: Matcher) -> dict[str, Any]:
        thresholds = np.full(len(matcher.gt.classes), self.score_threshold)
        counts = count_by_image(matcher.gt, matcher.detections, judge(matcher, self.iou_threshold), thresholds)
        point = operating_point(counts.by_class(), self.score_threshold, self.iou_threshold).to_dict()
        rates = product(("micro", "macro"), ("precision", "recall", "f1"))
        values = {f"{average}_{name}": point[average][name] for average, name in rates}
        values |= {name: point["micro"][name] for name in ("tp", "fp", "fn")}
        return {key: _tensor(-1 if value is None else value) for key, value in values.items()}


def _joined(given: Sequence[Mapping[str, Any]], name: str, side: str) -> Floats:
    """Return one column of several images, with 0 for the images that lack it."""
    parts = [torch.as_tensor(each[name]) if name in each else torch.zeros_like(each["labels"]) for each in given]
    if any(part.numel() != each["labels"].shape[0] for part, each in zip(parts, given, strict=True)):
        raise InputError(f"In `{side}`, `{name}` and `labels` differ in length. Give one of each per row.")
    return to_floats(torch.cat([part.to(parts[0].device).reshape(-1) for part in parts]))


def _check_values(table: Floats, side: str) -> None:
    """The original scores a model that has diverged, so this must not end the training either."""
    if (table[:, _COLUMNS["labels"]] % 1).any():
        raise InputError(f"The labels in `{side}` are not whole numbers. Give each class its number.")
    if not np.isfinite(table).all():
        table[~np.isfinite(table[:, _COLUMNS["boxes"]]).all(axis=1), _COLUMNS["boxes"]] = 0
        table[:, _COLUMNS["scores"]] = np.nan_to_num(table[:, _COLUMNS["scores"]], nan=np.finfo(np.float64).min)
        message = f"`{side}` holds NaN or infinity. Such a box matches nothing, and a score of NaN ranks last."
        emit_warnings([InputWarning("not-finite", message)])


def _run_lengths(given: Sequence[Mapping[str, Any]], side: str) -> list[Rle]:
    """Encode the masks of all images as `Evaluator.update` does. A probability of NaN is outside the mask."""

    def output(masks: Any) -> Output:
        zeros = np.zeros(len(masks), dtype=np.int64)
        return Output(scores=zeros, labels=zeros, masks=masks.nan_to_num() if masks.is_floating_point() else masks)

    entries = ((None, each["masks"]) for each in given)
    return list(read_outputs(side, entries, output, _FOR_MASKS, "ids").segmentations or ())


def _packed(images: list[_Image]) -> Any:
    return torch.frombuffer(bytearray(msgspec.msgpack.encode(images)), dtype=torch.uint8)


def _unpacked(batch: Any) -> list[_Image]:
    """`Metric.set_dtype` may have cast the bytes."""
    return msgspec.msgpack.decode(batch.to("cpu", torch.uint8).numpy().tobytes(), type=list[_Image])


def _as_dealt(ranks: list[list[_Image]]) -> list[_Image]:
    """Order the images as a `DistributedSampler` deals them out, without those that it repeats at the end."""
    images = [image for image in chain.from_iterable(zip_longest(*ranks)) if image is not None]

    def is_repeat(one: _Image, other: _Image) -> bool:
        return one == other if one.id is None else (one.id, one.truth) == (other.id, other.truth)

    for padding in range(min(len(ranks), len(images)) - 1, 0, -1):
        if len(set(map(len, ranks))) == 1 and all(map(is_repeat, images, images[-padding:])):
            return images[:-padding]
    return images


def _table(sides: Sequence[_Rows]) -> tuple[Floats, Ints]:
    """Return the rows of all images, and the image of each."""
    table = np.frombuffer(b"".join(each.table for each in sides)).reshape(-1, _WIDTH)
    return table, np.repeat(np.arange(len(sides)), [len(each.table) // (8 * _WIDTH) for each in sides])


def _columns(images: list[_Image], *, has_masks: bool) -> tuple[GroundTruth, Detections]:
    """An object's size is its `area` if that is above 0, else its mask's, else its box's."""
    sides = [each.truth for each in images], [each.found for each in images]
    (truth, true_image), (found, found_image) = map(_table, sides)
    ids, labels = np.unique(
        np.concatenate([each[:, _COLUMNS["labels"]] for each in (truth, found)]), return_inverse=True
    )
    true_boxes, found_boxes = (each[:, _COLUMNS["boxes"]].copy() for each in (truth, found))
    true_masks, found_masks = (_masks(each) if has_masks else None for each in sides)
    own_area = true_boxes[:, 2] * true_boxes[:, 3] if true_masks is None else true_masks.areas
    never, count = np.zeros(len(truth), dtype=bool), len(images)
    gt = GroundTruth(
        images=Images(tuple(range(count)), ("",) * count, np.zeros((count, 2))),
        classes=replace(Classes.unnamed(len(ids)), ids=tuple(map(int, ids))),
        image=true_image,
        label=labels[: len(truth)],
        record=np.arange(len(truth)),
        boxes_xywh=true_boxes,
        masks=true_masks,
        area=np.where(truth[:, _COLUMNS["area"]] > 0, truth[:, _COLUMNS["area"]], own_area),
        crowd=truth[:, _COLUMNS["iscrowd"]] != 0,
        difficult=never,
        unlabelled=never,
    )
    return gt, Detections(
        image=found_image,
        label=labels[len(truth) :],
        record=np.arange(len(found)),
        given_boxes_xywh=found_boxes,
        masks=found_masks,
        area=found_boxes[:, 2] * found_boxes[:, 3],
        score=found[:, _COLUMNS["scores"]].copy(),
        seen=np.ones(count, dtype=bool),
    )


def _masks(sides: Sequence[_Rows]) -> Masks:
    rles = [mask for each in sides for mask in each.masks]
    return build_masks(rles, np.zeros((len(rles), 2)), "mask {}".format)


def _without_classes(matcher: Matcher) -> Matcher:
    gt = replace(matcher.gt, classes=Classes.unnamed(1), label=matcher.gt.label * 0)
    return matcher.on(gt, replace(matcher.detections, label=matcher.detections.label * 0), matcher.floor)


def _overlaps(matcher: Matcher, images: Ints, cap: int) -> dict[tuple[Any, Any], Any]:
    """Return pycocotools' `ious`: by image and class, the best detections against the objects, or an empty list."""
    gt, found = matcher.gt, matcher.detections
    groups: dict[tuple[Any, Any], tuple[list[int], list[int]]] = {}
    for side, (rows, order) in enumerate([(found, np.argsort(-found.score, kind="stable")), (gt, np.arange(len(gt)))]):
        for row, image, label in zip(
            order.tolist(), rows.image[order].tolist(), rows.label[order].tolist(), strict=True
        ):
            groups.setdefault((image, gt.classes.ids[label]), ([], []))[side].append(row)

    def shapes(side: GroundTruth | Detections, rows: list[int]) -> Any:
        masks = side.masks if matcher.geometry.shape == "masks" else None
        return side.boxes_xywh[rows] if masks is None else masks.rles(np.array(rows))

    overlaps: dict[tuple[Any, Any], Any] = {key: [] for key in product(images.tolist(), gt.classes.ids)}
    for key, (detections, objects) in groups.items():
        if detections and objects:
            best = shapes(found, detections[:cap])
            overlaps[key] = _tensor(mask_api.iou(best, shapes(gt, objects), gt.crowd[objects]))
    return overlaps


def _as_tensors(rows: _Rows) -> dict[str, Any]:
    table = torch.tensor(_table([rows])[0])
    tensors = {name: table[:, column] for name, column in _COLUMNS.items()}
    masks = np.array([decode(msgspec.structs.asdict(mask)) for mask in rows.masks], dtype=np.uint8)
    return tensors | {name: tensors[name].long() for name in ("labels", "iscrowd")} | {"masks": torch.tensor(masks)}


def _mean(values: Floats) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else -1


def _tensor(values: Any) -> Any:
    return torch.tensor(values, dtype=torch.float32)
