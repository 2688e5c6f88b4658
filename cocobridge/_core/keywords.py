"""The options as typed keywords, for editors and mypy. `make docs` writes this from their declarations."""

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypedDict

from cocobridge._core import options

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

TaskName = Literal["detect", "classify", "points", "semantic", "panoptic", "depth", "restore", "track"]


class TruthKeywords(TypedDict, total=False):
    split: str | None
    image_dir: options.PathLike | None
    where: options.Conditions | None
    attributes: Any
    allow: Sequence[str]
    names: options.PathLike | Sequence[str] | Mapping[int, str] | None
    gt_format: str | None
    gt_box_format: options.BoxFormat | None
    gt_relative: bool | None
    gt_angles: options.Angles | None
    class_field: str | None
    image_labels: options.PathLike | None
    hierarchy: options.PathLike | None
    sigmas: options.PathLike | Sequence[float] | None
    resize_masks: bool | None
    use_ignore: bool | None
    recompute_area: bool | None


class InputKeywords(TruthKeywords, total=False):
    images: options.ImageChoice | None
    labels: options.LabelRule | None
    class_map: str | Mapping[Any, Any] | None
    format: str | None
    box_format: options.BoxFormat | None
    relative: bool | None
    angles: options.Angles | None
    image_list: options.PathLike | Sequence[int | str] | None
    pattern: str | None
    input_size: str | None
    letterbox: options.Letterbox | None
    percent_scores: bool | None
    drop_duplicates: bool | None


class ConvertKeywords(InputKeywords, total=False):
    iou_type: options.IouType | None
    score_threshold: options.ScoreThreshold | Literal["recorded"]
    iou_threshold: float


class AuditKeywords(InputKeywords, total=False):
    rules: str | None
    iou_type: options.IouType | None


class TuneKeywords(AuditKeywords, total=False):
    merge: options.Merge | None
    class_agnostic: bool | None
    iou_threshold: float
    max_dets: float | None


class ErrorsKeywords(TuneKeywords, total=False):
    score_threshold: options.ScoreThreshold | Literal["recorded"]
    iou_thresholds: str | Sequence[float] | None
    size_limits: str | Sequence[float] | None


class PerRunKeywords(TypedDict, total=False):
    image_dir: options.PathLike | None
    allow: Sequence[str]
    names: options.PathLike | Sequence[str] | Mapping[int, str] | None
    labels: options.LabelRule | None
    class_map: str | Mapping[Any, Any] | None
    format: str | None
    box_format: options.BoxFormat | None
    relative: bool | None
    angles: options.Angles | None
    image_list: options.PathLike | Sequence[int | str] | None
    pattern: str | None
    input_size: str | None
    letterbox: options.Letterbox | None
    percent_scores: bool | None
    drop_duplicates: bool | None
    resize_masks: bool | None
    score_threshold: options.ScoreThreshold | Literal["recorded"]
    inverse: bool | None
    align: Literal["none", "median", "scale-shift"] | None
    data_range: float | None


class ValKeywords(TruthKeywords, total=False):
    rules: str | None
    labels: options.LabelRule | None
    class_map: str | Mapping[Any, Any] | None
    iou_type: options.IouType | None
    merge: options.Merge | None
    class_agnostic: bool | None
    score_threshold: options.ScoreThreshold | Literal["recorded"]
    iou_threshold: float
    max_dets: float | None
    iou_thresholds: str | Sequence[float] | None
    size_limits: str | Sequence[float] | None
    distances: str | Sequence[float] | None
    ignore_index: int | None
    reduce_zero_label: bool | None
    binary: bool | None
    colors: options.PathLike | Mapping[str, Sequence[int]] | Sequence[Sequence[int]] | None
    things: Collection[int] | None
    depth_scale: float | None
    inverse: bool | None
    align: Literal["none", "median", "scale-shift"] | None
    min_depth: float | None
    max_depth: float | None
    crop: Literal["nyu", "garg"] | None
    luma: bool | None
    crop_border: int | None
    data_range: float | None


class RunsKeywords(ValKeywords, total=False):
    images: options.ImageChoice | None
    relative: bool | None
    box_format: options.BoxFormat | None


class DriftKeywords(TypedDict, total=False):
    split: str | None
    images: options.ImageChoice | None
    image_dir: options.PathLike | None
    allow: Sequence[str]
    names: options.PathLike | Sequence[str] | Mapping[int, str] | None
    labels: options.LabelRule | None
    class_map: str | Mapping[Any, Any] | None
    iou_type: options.IouType | None
    format: str | None
    gt_format: str | None
    box_format: options.BoxFormat | None
    relative: bool | None
    gt_box_format: options.BoxFormat | None
    gt_relative: bool | None
    angles: options.Angles | None
    gt_angles: options.Angles | None
    image_list: options.PathLike | Sequence[int | str] | None
    class_field: str | None
    pattern: str | None
    sigmas: options.PathLike | Sequence[float] | None
    input_size: str | None
    letterbox: options.Letterbox | None
    percent_scores: bool | None
    drop_duplicates: bool | None
    resize_masks: bool | None
    score_threshold: options.ScoreThreshold | Literal["recorded"]
    iou_threshold: float


class DiffKeywords(ConvertKeywords, total=False):
    max_dets: float | None
    distances: str | Sequence[float] | None
    ignore_index: int | None
    reduce_zero_label: bool | None
    binary: bool | None
    colors: options.PathLike | Mapping[str, Sequence[int]] | Sequence[Sequence[int]] | None
    things: Collection[int] | None
    depth_scale: float | None
    inverse: bool | None
    align: Literal["none", "median", "scale-shift"] | None
    min_depth: float | None
    max_depth: float | None
    crop: Literal["nyu", "garg"] | None
    luma: bool | None
    crop_border: int | None
    data_range: float | None


class CompareKeywords(DiffKeywords, total=False):
    rules: str | None
    merge: options.Merge | None
    class_agnostic: bool | None
    iou_thresholds: str | Sequence[float] | None
    size_limits: str | Sequence[float] | None


class EvaluateKeywords(CompareKeywords, total=False):
    backend: Literal["native", "faster-coco-eval", "pycocotools"]
