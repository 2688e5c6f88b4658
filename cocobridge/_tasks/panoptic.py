"""Panoptic segmentation: segments of one class match when their IoU is above 0.5, which only one pair can be."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints, ratio
from cocobridge._core.columns import NOTHING
from cocobridge._core.declaration import option
from cocobridge._core.errors import InputError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.metric import FRACTION, Metric
from cocobridge._core.options import ClassOptions, CommonOptions, MergeOptions
from cocobridge._io.samples.data_yaml import DataYaml
from cocobridge._io.samples.maps import check_same_size, read_map
from cocobridge._io.samples.pairing import Dataset, Pair
from cocobridge._io.samples.segments import Segment, Segments, read_segments
from cocobridge._tasks.common.base import SampleTask
from cocobridge._tasks.common.merging import merged_stuff
from cocobridge._tasks.common.numbering import fits_clearly
from cocobridge._tasks.common.overlaps import Overlaps, count_overlaps, sketch_of, values_at, whole_numbers
from cocobridge._tasks.common.scorer import Totals
from cocobridge._tasks.common.state import ImageFinding, SampleResult, Tally, counts, digest, mean_of

_CROWDS = (
    "has several crowds of one class. panopticapi uses only the last one, so a prediction on any other counts as a "
    f"false positive. Pass {flag(rules='libreyolo')} to use them all."
)

Outcome = tuple[int, int, int, float]
"""The true and the predicted class, 1, and the IoU of a match."""


class Areas(NamedTuple):
    """Pixels by segment id, without void."""

    true: dict[int, float]
    predicted: dict[int, float]
    shared: dict[tuple[int, int], int]
    on_void: dict[int, float]
    """Of each predicted segment."""

    @staticmethod
    def of(met: Overlaps, true_ids: Collection[int], predicted_ids: Collection[int]) -> "Areas":
        """Void is 0, unless a segment has that id; and anything negative, as transformers writes it."""
        first_true, first = (0 if 0 in ids else 1 for ids in (true_ids, predicted_ids))
        areas = Areas(defaultdict(int), defaultdict(int), {}, defaultdict(int))
        true, predicted, shared, on_void = areas
        for one, other, pixels in zip(met.truth.tolist(), met.predicted.tolist(), met.pixels.tolist(), strict=True):
            if one >= first_true:
                true[one] += pixels
            if other >= first:
                predicted[other] += pixels
                if one >= first_true:
                    shared[one, other] = pixels
                else:
                    on_void[other] += pixels
        return areas

    def fused(self, true_ids: Mapping[int, int], predicted_ids: Mapping[int, int]) -> "Areas":
        """Add up the segments that get the same id."""
        pairs = {(one, other): (true_ids.get(one, one), predicted_ids.get(other, other)) for one, other in self.shared}
        areas = Areas(defaultdict(int), defaultdict(int), defaultdict(int), defaultdict(int))
        columns: Any = zip(self, areas, (true_ids, predicted_ids, pairs, predicted_ids), strict=True)
        for old, new, ids in columns:
            for key, pixels in old.items():
                new[ids.get(key, key)] += pixels
        return areas


@dataclass(frozen=True, kw_only=True)
class PanopticOptions(MergeOptions, ClassOptions, CommonOptions):
    recompute_area: bool | None = option(
        "count the pixels of each true segment instead of using its stated area", "truth"
    )
    things: Collection[int] | None = option(
        "the ids of the categories that are things and not stuff, if the ground truth does not say",
        "truth",
        has_flag=False,
    )


@dataclass(frozen=True)
class PanopticRules:
    crowds: Literal["last listed", "all"] = "last listed"
    recompute_area: bool = False
    empty_group: Literal["undefined", "zero"] = "undefined"


class Panoptic(SampleTask[PanopticRules]):
    name = "panoptic"
    title = "panoptic segmentation"
    Options = PanopticOptions
    options: PanopticOptions
    presets: ClassVar = {
        "panopticapi": PanopticRules(),
        "libreyolo": PanopticRules("all", True, "zero"),
        "detectron2": PanopticRules(),
    }
    unless_rules_are_stated: ClassVar = {"recompute_area": True}
    causes: ClassVar = {
        "crowds": "Which crowds of a class cause a prediction to be ignored",
        "recompute_area": "Whether true areas are counted in the map instead of read from the JSON",
        "empty_group": "The metrics of things or stuff when there is no such segment",
    }
    accepted: ClassVar = {"segments-differ": tuple(presets)}
    readings: ClassVar = {"area-differs": "recompute_area"}
    metrics = tuple(
        Metric(key + group, True, FRACTION, group) for group in ("", "_things", "_stuff") for key in ("PQ", "SQ", "RQ")
    )
    maps_hold = "classes"
    headline = per_class_metric = per_unit_metric = "PQ"

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.things = set(self.options.things) if self.options.things is not None else None
        self._may_choose = not self.stated & {"rules", "recompute_area"}
        if self._may_choose and "area-differs" in self.options.allow:
            self.rules = replace(self.rules, recompute_area=False)
        self._areas_differ = False

    def settings(self) -> dict[str, Any]:
        """Where every stated area is right, counting the pixels is the same as reading it."""
        unchanged = self._may_choose and not self._areas_differ
        return super().settings() | ({"recompute_area": False} if unchanged else {})

    def read_truth(self, given: Any) -> Dataset:
        data = DataYaml.of(given, self.given)
        file, folder = (data.path("annotations"), data.path("panoptic_dir")) if data else (given, None)
        found = read_segments(file, "truth", folder)
        if found.image_ids is None:
            return found.side
        if not found.categories:
            raise InputError(
                f"{found.side.source} lists no categories. If this file holds the predictions, give the ground truth "
                "first."
            )
        of_model = self.model_names or (self.classes if self.options.names is not None else None)
        self.classes = {each.id: each.name or str(each.id) for each in found.categories}
        if self.things is None and all(each.isthing is not None for each in found.categories):
            self.things = {each.id for each in found.categories if each.isthing}
        self.model_names, self.label_rule = of_model, self.options.labels or "ids"
        return found.side._replace(ids=dict(zip(map(str, found.image_ids), found.side.names or (), strict=True)))

    def read_predictions(self, given: Any, truth: Dataset) -> Dataset:
        """Files pair by `image_id`, and a dict's keys may be ids or names."""
        found = read_segments(given, "predictions")
        if truth.ids and found.image_ids:
            return found.side._replace(names=list(map(str, found.image_ids)))
        return found.side

    def maps(self, pair: Pair) -> tuple[NDArray[Any], NDArray[Any]]:
        of_truth, where = pair.where(pair.truth.ids, "truth"), pair.where(pair.prediction.ids, "prediction")
        truth = whole_numbers(read_map(pair.truth.ids, of_truth), of_truth)
        prediction = whole_numbers(read_map(pair.prediction.ids, where), where)
        check_same_size(pair, truth, prediction, where, "Predict at the size of the image.")
        labels = self.labels(pair, predicted=True) if self.class_map else {}
        if dropped := [key for key, label in labels.items() if label == NOTHING]:
            ids = values_at(prediction).reshape(prediction.shape[:2])
            prediction = np.where(np.isin(ids, dropped), -1, ids)  # 0 may be the id of another segment.
        return truth, prediction

    def labels(self, pair: Pair, *, predicted: bool) -> dict[int, int]:
        """Return each segment's class by its id. That of a dropped segment is `NOTHING`."""
        segments: Segments = pair.prediction if predicted else pair.truth
        labels = {}
        info = segments.info
        numbers = [each.label_id if each.category_id is None else each.category_id for each in info]
        found = self.class_numbers([-1 if each is None else each for each in numbers], predicted=predicted)
        for segment, number, label in zip(info, numbers, found, strict=True):
            if label is None or segment.id in labels:
                where = pair.where(segments.ids, "prediction" if predicted else "truth")
                if segment.id in labels:
                    raise InputError(f"{where} has the segment {segment.id} twice in its segments_info. List it once.")
                advice = (
                    f"If the model numbers its classes from 0, pass {flag(labels='index')} or {flag('names', 'FILE')}."
                )
                raise InputError(
                    f"{where}: the segment {segment.id} has the category {number}, which is not one of the truth's "
                    f"({first_few(list(map(str, self.classes)))}). {advice if predicted else 'Correct it.'}"
                )
            labels[segment.id] = label
        return labels

    def process(self, pair: Pair) -> SampleResult:
        maps = self.maps(pair)
        met = count_overlaps(*maps)
        true, predicted = self.labels(pair, predicted=False), self.labels(pair, predicted=True)
        predicted = {key: label for key, label in predicted.items() if label != NOTHING}
        areas = Areas.of(met, true, predicted)
        if odd := areas.predicted.keys() ^ predicted.keys():
            where = pair.where(pair.prediction.ids, "prediction")
            only = "its segments_info" if min(odd) in predicted else "the map"
            raise InputError(
                f"{where}: the segment {min(odd)} is only in {only}. Save the map and its segments_info from the same "
                "prediction."
            )
        info: list[Segment] = pair.truth.info
        of_truth, notes = pair.where(pair.truth.ids, "truth"), []
        if odd := areas.true.keys() ^ true.keys():
            text = f"{of_truth}: the segment {min(odd)} is in only one of the map and its segments_info. Correct it."
            notes.append(ImageFinding("segments-differ", text))
        stated = {each.id: each.area for each in info if each.area is not None}
        wrong = next(
            (
                f"{of_truth}: the segment {key} has {areas.true[key]:,.0f} pixels, but a stated area of {area:,.0f}."
                for key, area in stated.items()
                if area != areas.true.get(key, area)
            ),
            None,
        )
        crowds = [each.id for each in info if each.iscrowd]
        areas = areas if self.rules.recompute_area else areas._replace(true=areas.true | stated)
        (of_true, kept), (of_predicted, predicted) = self.fuse_stuff(true, crowds), self.fuse_stuff(predicted, ())
        outcomes, on_other_crowds = match_segments(
            areas.fused(of_true, of_predicted), kept, predicted, crowds, every_crowd=self.rules.crowds == "all"
        )
        if on_other_crowds:
            notes.append(ImageFinding("several-crowds", f"{of_truth} {_CROWDS}", {"rules": "libreyolo"}))
        listed = np.array([(each.id, true[each.id], each.iscrowd, each.area or 0) for each in info], "<f8")
        hashed = digest(np.frombuffer(met.digest, np.uint8), listed)
        sketch = sketch_of(*maps, inspected=self.is_inspected(pair)).translated(_columns(true), _columns(predicted))
        table = np.array(outcomes, np.float64).reshape(-1, 4)
        return SampleResult(hashed, _image_metrics(outcomes), table, notes, evidence=wrong, sketch=sketch)

    def fuse_stuff(self, labels: dict[int, int], crowds: Collection[int]) -> tuple[dict[int, int], dict[int, int]]:
        """Fuse merged stuff into one segment per class.

        Return each fused segment's new id, and the remaining labels.
        """
        stuff = merged_stuff(self.merging, self.things)
        first: dict[int, int] = {}
        ids = {
            key: first.setdefault(label, key) for key, label in labels.items() if label in stuff and key not in crowds
        }
        return ids, {key: label for key, label in labels.items() if ids.get(key, key) == key}

    def choose_reading(self, images: list[SampleResult]) -> tuple[list[SampleResult], list[Finding]]:
        wrong = [image.evidence for image in images if image.evidence]
        self._areas_differ = bool(wrong)
        if not wrong or (self.rules.recompute_area and not self._may_choose):
            return images, []
        found = f"{wrong[0]} Areas differ in {len(wrong):,} of {counted(len(images), 'image')}."
        if self.rules.recompute_area:
            message = (
                f"{found} The areas were counted in the maps. To get panopticapi's result, which uses the stated "
                f"areas, pass {flag(recompute_area=False)}."
            )
            return images, [Finding("area-differs", message)]
        message = f"{found} The stated areas were used. To count the pixels, pass {flag(recompute_area=True)}."
        return images, [Finding("area-differs", message, {"recompute_area": True}).as_warning()]

    def beats_chance(self, tally: Tally, images: Sequence[SampleResult]) -> bool:
        pairs = self.class_pairs(tally)
        is_one_class = len(tally.classes) == 1 and len(pairs.true) >= 5
        return is_one_class or fits_clearly(pairs)

    def outcome_columns(self) -> Sequence[str]:
        return ("iou",)

    def totals(self, tally: Tally, weights: Floats) -> Totals:
        tp, true, predicted = tally.margins(weights)
        overlap = tally.by_class(tally.truth, tally.columns["iou"] * weights[tally.image])
        met = true + predicted > 0
        each = {
            "PQ": ratio(2 * overlap, true + predicted),
            "SQ": np.where(met, ratio(overlap, tp, 0), np.nan),
            "RQ": ratio(2 * tp, true + predicted),
        }
        thing = np.isin(list(tally.classes), list(self.things or ()))
        known = self.things is not None
        empty = 0 if known and self.rules.empty_group == "zero" else np.nan
        groups = {"": met, "_things": met & thing, "_stuff": met & ~thing & known}
        metrics = {key + end: mean_of(each[key], among, empty) for end, among in groups.items() for key in each}
        kind = np.where(thing, "thing", "stuff").astype(object) if known else np.full(len(thing), None)
        return Totals(metrics, {"kind": kind, **each, **counts(tp, true, predicted)})

    def renumbering(self, by: int) -> tuple[str, dict[str, Any]]:
        if by < 0 and self.options.labels is None and self.classes:
            return f"If the model numbers its classes from 0, pass {flag(labels='index')}.", {"labels": "index"}
        return "Give each predicted segment the id of its category.", {}


def _columns(labels: Mapping[int, int]) -> tuple[Ints, Ints]:
    return np.array([*labels], np.int64), np.array([*labels.values()], np.int64)


def _image_metrics(outcomes: list[Outcome]) -> dict[str, Any]:
    """One image's PQ pools its segments, whatever their class."""
    tp = sum(true == predicted for true, predicted, _, _ in outcomes)
    fp = sum(predicted != NOTHING for _, predicted, _, _ in outcomes) - tp
    fn = sum(true != NOTHING for true, _, _, _ in outcomes) - tp
    quality = sum(outcome[3] for outcome in outcomes) / (tp + fp / 2 + fn / 2) if outcomes else np.nan
    return {"PQ": quality, "tp": tp, "fp": fp, "fn": fn}


def match_segments(
    areas: Areas, true: Mapping[int, int], predicted: Mapping[int, int], crowds: Sequence[int], *, every_crowd: bool
) -> tuple[list[Outcome], bool]:
    """Score one image.

    Args:
        areas: The pixels of each true and each predicted segment, and those that each pair shares.
        true: The class of each true segment, by its id.
        predicted: Likewise.
        crowds: The ids of the true segments that are crowds, in the order of their list.
        every_crowd: Whether a prediction is ignored on any crowd of its class, or only on the last.

    Returns:
        The outcomes, in which a miss and a false prediction that would match but for their classes share one; and
        whether a prediction is false only because a crowd was not used.
    """
    missed, unmatched = {key: label for key, label in true.items() if key not in crowds}, dict(predicted)
    outcomes: list[Outcome] = []
    mistaken, on_other_crowds = {}, False
    for (one, other), pixels in areas.shared.items():
        union = areas.true[one] + areas.predicted[other] - pixels - areas.on_void[other]
        if 2 * pixels > union > 0 and one in missed and other in unmatched:
            if true[one] == predicted[other]:
                outcomes.append((missed.pop(one), unmatched.pop(other), 1, pixels / union))
            else:
                mistaken[other] = one
    for key, label in unmatched.items():
        on_crowds = [areas.shared.get((crowd, key), 0) for crowd in crowds if true[crowd] == label]
        spare = areas.predicted[key] / 2 - areas.on_void[key]
        if sum(on_crowds if every_crowd else on_crowds[-1:]) <= spare:
            outcomes.append((missed.pop(mistaken.get(key, NOTHING), NOTHING), label, 1, 0))
            on_other_crowds |= sum(on_crowds) > spare
    return outcomes + [(label, NOTHING, 1, 0) for label in missed.values()], on_other_crowds
