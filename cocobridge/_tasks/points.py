"""Points: predictions are assigned to true points within a distance, measured in fractions of the image's sides."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, cast

import numpy as np

from cocobridge._checks.chance import UNLIKELY, chance_of_at_least
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints, ratio
from cocobridge._core.columns import NOTHING, Key
from cocobridge._core.coverage import leaves_out_too_many
from cocobridge._core.declaration import option
from cocobridge._core.errors import InputError, OptionError, counted, excerpt, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.metric import COUNT_ERRORS, MetricSet, error_metrics, fractions
from cocobridge._core.options import ClassOptions, CommonOptions, InputOptions, ObjectOptions
from cocobridge._io.files.image_files import ImageFolder, image_size
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import class_key
from cocobridge._io.formats.yolo_layout import description, find_layout
from cocobridge._io.mapping.classes import folded
from cocobridge._io.mapping.vocabulary import check_predicted_names
from cocobridge._io.samples.pairing import Dataset, Pair
from cocobridge._io.samples.point_lists import PointList, box_centres, read_points
from cocobridge._tasks.common.base import SampleTask
from cocobridge._tasks.common.scorer import Comparison, Totals
from cocobridge._tasks.common.spellings import respellings, spelling_finding
from cocobridge._tasks.common.state import ImageFinding, SampleResult, Tally, counts, digest, mean_of, rates
from cocobridge._tasks.point_checks import Fit, PointEvidence, PointSketch, between, chance_of_reading, check_alignment
from cocobridge._tasks.point_matching import match_points

_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, kw_only=True)
class PointsOptions(ObjectOptions, ClassOptions, CommonOptions):
    relative: bool | None = option("the predicted points are fractions of the image size", "predictions")
    distances: str | Sequence[float] | None = option(
        "the distances within which a point matches, as fractions of the image size (default: 0.01 to 0.10)",
        "scoring",
        metavar="LIST",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (given := self.distances) is None:
            return
        try:
            distances = sorted(set(map(float, given.split(",") if isinstance(given, str) else np.ravel(given))))
        except (TypeError, ValueError):
            distances = []
        if not distances or not all(0 < each <= 1.5 for each in distances):
            raise OptionError(f"distances is {excerpt(given)}. Give fractions of the image, such as 0.01,0.02.")
        object.__setattr__(self, "distances", tuple(distances))


@dataclass(frozen=True)
class PointsRules:
    distances: tuple[float, ...] = tuple(step / 100 for step in range(1, 11))
    most_true_points: int | None = None
    without_hits: Literal["undefined", "zero"] = "undefined"


class Points(SampleTask[PointsRules]):
    name = "points"
    title = "points"
    Options = PointsOptions
    options: PointsOptions
    presets: ClassVar = {
        "cocobridge": PointsRules(),
        "libreyolo": PointsRules(most_true_points=120, without_hits="zero"),
    }
    causes: ClassVar = {
        "most_true_points": "How many of an image's true points are kept",
        "without_hits": "The MLE of a run in which no point matches",
    }
    headline = per_class_metric = per_unit_metric = "f1"
    metrics = (
        *fractions("precision", "recall", "f1", "mAP_sweep", "mAP_first", "AP_sweep"),
        *error_metrics("MLE", "MAE", "RMSE", family="errors"),
        COUNT_ERRORS[-1],
    )
    threaded = untrained_has_votes = False
    counts_objects = True

    def metric_set(self) -> MetricSet:
        """No hit is further off than the least distance."""
        bounds = (0, self.rules.distances[0])
        declared = tuple(each._replace(bounds=bounds) if each.name == "MLE" else each for each in self.metrics)
        return replace(super().metric_set(), declared=declared)

    @classmethod
    def checked_baseline(cls, name: str, saved: dict[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
        """Earlier releases saved the MLE of a run without any hit as 0."""
        saved = super().checked_baseline(name, saved, now)
        is_undefined = now["settings"]["without_hits"] == "undefined" and saved["metrics"]["recall"] == 0
        return saved | {"metrics": saved["metrics"] | {"MLE": None}} if is_undefined else saved

    def count_objects(self, pair: Pair) -> tuple[int, int]:
        return len(pair.truth.xy), len(pair.prediction.xy)

    def read_truth(self, given: Any) -> Dataset:
        source = Source(given)
        if source.path is not None and (source.is_folder or description(source.path)):
            reading = InputOptions(split=self.options.split, image_dir=self.options.image_dir)
            layout = find_layout(source.path, reading)
            self.classes = self.classes or layout.names or {}
            return box_centres(layout, source.name)
        side = read_points(given, "truth")
        names = {key for item in side.items for key in item.classes if isinstance(key, str)}
        names = {name for name in names if isinstance(class_key(name), str)}
        repeats = {} if "class-spellings" in self.options.allow else respellings(sorted(names), [])
        self.classes = self.classes or dict(enumerate(sorted(names - repeats.keys())))
        if self.options.image_dir is None or side.names is None:
            return side
        folder = ImageFolder(self.options.image_dir)
        photos = {name: photo for name in side.names if (photo := folder.find(name))}
        sized = [item._replace(size=item.size or photos.get(n)) for n, item in zip(side.names, side.items, strict=True)]
        return side._replace(items=sized, photos=photos)

    def read_predictions(self, given: Any, truth: Dataset) -> Dataset:
        return read_points(given, "predictions")

    def pair(self, truth: Dataset, predictions: Dataset) -> tuple[list[Pair], list[Finding]]:
        pairs, found = super().pair(truth, predictions)
        sides = (points for pair in pairs for points in (pair.truth, pair.prediction))
        met = {name for points in sides for name in points.names or points.classes if isinstance(name, str)}
        is_applied, listed = "class-spellings" not in self.options.allow, list(self.classes.values())
        if spellings := respellings([*listed, *sorted(met)], [listed] if is_applied else []):
            found.append(spelling_finding(spellings, is_applied=is_applied))
        true = {key for pair in pairs for key in pair.truth.classes if key is not None}
        labelled = [
            self.name_of(label) for label in self.class_numbers(list(true), predicted=False) if label is not None
        ]
        named = {key for pair in pairs for key in pair.prediction.classes if isinstance(key, str)}
        names = sorted(name for name in named if isinstance(class_key(name), str))
        found += check_predicted_names(
            names,
            self.classes,
            labelled,
            self.class_map,
            source=predictions.source,
            spelling=folded,
            allow=self.options.allow,
        )
        if self.class_map:
            pairs = [pair._replace(prediction=self._without_dropped(pair.prediction)) for pair in pairs]
        return pairs, found

    def located(self, pair: Pair) -> tuple[Floats, Floats, list[ImageFinding]]:
        """Return the true and the predicted points as fractions, clipped to the image."""
        return self._clipped(pair, *self._units(pair))

    def _units(self, pair: Pair) -> list[Floats]:
        """Return what the true and the predicted coordinates are divided by."""
        truth: PointList = pair.truth
        prediction: PointList = pair.prediction
        size = image_size(truth.size) if isinstance(truth.size, Path) else truth.size
        if size and isinstance(prediction.size, tuple) and tuple(size) != prediction.size:
            raise InputError(
                f"The points of {pair.place} were predicted for an image of {prediction.size}, but the image is "
                f"{size}. Predict on the same images as the ground truth has."
            )
        units = []
        for points in (truth, prediction):
            where = points.where(pair.place)
            if not np.isfinite(points.xy).all() or (points.scores is not None and not np.isfinite(points.scores).all()):
                raise InputError(f"{where} has a coordinate or a score that is NaN or infinite. Correct it.")
            are_fractions = points.fractions or (points is prediction and self.options.relative)
            own: Any = (1, 1) if are_fractions else size or prediction.size
            if (own is None and np.abs(points.xy).max(initial=0) > 2) or not all(
                0 < side < math.inf for side in own or ()
            ):
                raise InputError(
                    f"{where} is in pixels, and the image's size is unknown. Pass {flag('image_dir', 'DIR')}, or give "
                    "its `width` and `height` in a table, or its `orig_size` in a dict.",
                    fix={"image_dir": ...},
                )
            units.append(np.array(own or (1, 1), np.float64))
        return units

    def _clipped(self, pair: Pair, true_unit: Floats, unit: Floats) -> tuple[Floats, Floats, list[ImageFinding]]:
        true_xy, xy = pair.truth.xy / true_unit, pair.prediction.xy / unit
        text = "has points far outside the image, which were clipped. Check that x comes before y."
        outside = [points for points, own in ((pair.truth, true_xy), (pair.prediction, xy)) if _are_outside(own).any()]
        notes = [ImageFinding("outside-image", f"{points.where(pair.place)} {text}") for points in outside[:1]]
        return true_xy.clip(0, 1), xy.clip(0, 1), notes

    def process(self, pair: Pair) -> SampleResult:
        true_unit, unit = self._units(pair)
        true_xy, xy, notes = self._clipped(pair, true_unit, unit)
        true, predicted = self.labels(pair, predicted=False), self.labels(pair, predicted=True)
        hashed = digest(true.astype("<i8"), true_xy.astype("<f4"))
        if len(true) > (most := self.rules.most_true_points or len(true)):
            text = f"{self.preset} drops all but {most} of the {len(true)} true points of {pair.place}."
            notes.append(ImageFinding("points-dropped", f"{text} Leave out {flag('rules')}."))
            true, true_xy = true[:most], true_xy[:most]
        scores = np.ones(len(xy)) if pair.prediction.scores is None else pair.prediction.scores
        if pair.prediction.scores is None and len(xy):
            text = f"{pair.prediction.where(pair.place)} has no scores, which mAP_sweep needs to rank the points."
            notes.append(ImageFinding("no-scores", text))
        outcomes = match_points(true_xy, true, xy, predicted, scores, self.rules.distances)
        tp = int(np.sum(outcomes[:, 0] == outcomes[:, 1]))
        written: Floats = pair.prediction.xy
        in_corner = bool(len(xy) and unit.max() > 2 and np.abs(written).max() <= 1.1)
        readings = {}
        if 2 * tp < min(len(true), len(xy)):
            readings = {"given": xy, "transposed": written[:, ::-1] / unit}
            readings |= {"relative": written, "both": written[:, ::-1]} if in_corner else {}
        evidence = PointEvidence(
            has_row=pair.prediction.has_row,
            in_corner=in_corner,
            true_outside=int(_are_outside(pair.truth.xy / true_unit).sum()),
            fits={name: Fit.of(true_xy, each) for name, each in readings.items()},
        )
        sketch = PointSketch.of(true_xy, written / unit, unit)
        fp, fn = len(xy) - tp, len(true) - tp
        metrics = {
            "f1": float(ratio(2 * tp, len(true) + len(xy))),
            "tp": tp,
            "fp": fp,
            "fn": fn,
            "count_error": fp - fn,
        }
        return SampleResult(hashed, metrics, outcomes, notes, evidence=evidence, sketch=sketch)

    def outcome_columns(self) -> Sequence[str]:
        return ("score", "distance", *(f"hit within {each}" for each in self.rules.distances))

    def tally(self, images: Sequence[SampleResult]) -> Tally:
        """Rank once: by class, then by score. Equal scores keep the order of the images."""
        each = super().tally(images)
        order = np.lexsort((-each.columns["score"], each.predicted))
        columns = ("image", "truth", "predicted", "count")
        own = {name: values[order] for name, values in each.columns.items()}
        return replace(each, columns=own, **{column: getattr(each, column)[order] for column in columns})

    def totals(self, tally: Tally, weights: Floats) -> Totals:
        tp, true, predicted = tally.margins(weights)
        weight = weights[tally.image]
        bounds = np.searchsorted(tally.predicted, np.arange(len(true) + 1))
        averages = np.full((len(true), len(self.rules.distances)), np.nan)
        hits = [tally.columns[f"hit within {each}"] for each in self.rules.distances]
        for label in np.flatnonzero(true):
            own = slice(bounds[label], bounds[label + 1])
            averages[label] = [average_precision(each[own] > 0, weight[own], true[label]) for each in hits]
        each = rates(tp, true, predicted)
        without_hits = 0 if self.rules.without_hits == "zero" else np.nan
        miscount = tally.per_image["count_error"]
        metrics = {key: mean_of(values, true + predicted > 0) for key, values in each.items()} | {
            "MLE": float(ratio(np.sum(tally.columns["distance"] * weight), tp.sum(), without_hits)),
            "MAE": np.average(np.abs(miscount), weights=weights),
            "RMSE": np.sqrt(np.average(miscount**2, weights=weights)),
            "mAP_sweep": mean_of(averages.mean(axis=1), true > 0),
            "mAP_first": mean_of(averages[:, 0], true > 0),
        }
        return Totals(metrics, each | {"AP_sweep": averages.mean(axis=1)} | counts(tp, true, predicted))

    def check_run(self, tally: Tally, images: Sequence[SampleResult]) -> Iterator[Finding]:
        evidence: list[PointEvidence] = [image.evidence for image in images]
        tp, fp, fn = (tally.per_image[key] for key in ("tp", "fp", "fn"))
        outside, true = sum(each.true_outside for each in evidence), int(np.sum(tp + fn))
        if outside > max(2, true / 5):
            message = (
                f"{outside:,} of the {true:,} true points lie far outside their image, so the stated image sizes do "
                "not fit the points. Correct the sizes, and check that x comes before y."
            )
            yield Finding("wrong-sizes", message)
        yield from _other_readings(evidence, tp, fp, fn)
        yield from _partial_table(tally, np.array([each.has_row for each in evidence]), tp + fp)

    def comparison(self, tally: Tally, images: Sequence[SampleResult]) -> Comparison | None:
        sketches: list[PointSketch] = [image.sketch for image in images]
        if sum(len(each.true_xy) for each in sketches) < 20:
            return None
        found, true = [each.xy for each in sketches], [each.true_xy for each in sketches]
        return Comparison(between(sketches, found), between(sketches, true), most=60)

    def misalignment(self, images: Sequence[SampleResult]) -> Finding | None:
        return check_alignment([image.sketch for image in images])

    def beats_chance(self, tally: Tally, images: Sequence[SampleResult]) -> bool:
        tp, fp, fn = (tally.per_image[key] for key in ("tp", "fp", "fn"))
        trials = int(np.sum(tp + fp))
        share = np.sum((tp + fp) * (tp + fn)) * np.pi * self.rules.distances[0] ** 2 / (trials or 1)
        is_much = tp.sum() >= max(5, 0.1 * np.sum(tp + np.minimum(fp, fn)))
        return bool(is_much) and chance_of_at_least(tp.sum(), trials, share) < UNLIKELY

    def labels(self, pair: Pair, *, predicted: bool) -> Ints:
        points: PointList = pair.prediction if predicted else pair.truth
        if None in points.classes:
            met = {0, *pair.truth.classes, *pair.prediction.classes} - {None, "0"}
            if len(self.merging.classes if self.classes else met) > 1 and not self.options.class_agnostic:
                raise InputError(
                    f"{points.where(pair.place)} has no classes, but the data set has several. Give each point a class."
                )
            return np.full(len(points.xy), min(self.merging.classes, default=0))
        labels = self._numbers(points, predicted=predicted)
        for key, label in zip(points.classes, labels, strict=True):
            if label is None:
                number = class_key(str(key))
                one_over = predicted and isinstance(number, int) and self.is_one_past_last(number - self.offset)
                advice, fix = (
                    self.renumbering(1) if one_over else (f"Pass {flag('names', 'FILE')} with all classes.", {})
                )
                raise InputError(
                    f"{points.where(pair.place)} has the class {key!r}, which is not one of "
                    f"{first_few(list(self.classes.values())) or 'the numbers from 0'}. {advice}",
                    fix=fix,
                )
        return np.array(labels, dtype=np.int64)

    def _numbers(self, points: PointList, *, predicted: bool) -> list[int | None]:
        return self.class_numbers(cast(Sequence[Key], points.classes), predicted=predicted, names=points.names)

    def _without_dropped(self, points: PointList) -> PointList:
        if None in points.classes:
            return points
        rows = [row for row, label in enumerate(self._numbers(points, predicted=True)) if label != NOTHING]
        return points._replace(
            xy=points.xy[rows],
            classes=[points.classes[row] for row in rows],
            scores=None if points.scores is None else points.scores[rows],
            names=points.names and [points.names[row] for row in rows],
        )


def _are_outside(xy: Floats) -> Bools:
    return np.asarray((np.abs(xy - 0.5) > 0.6).any(axis=1))


def _other_readings(evidence: Sequence[PointEvidence], tp: Ints, fp: Ints, fn: Ints) -> Iterator[Finding]:
    readings = ("transposed", "relative", "both")
    chance = {name: chance_of_reading(evidence, name, tp, tp + np.minimum(fp, fn)) for name in readings}
    best = min(chance, key=chance.__getitem__)
    is_sure = chance[best] < UNLIKELY
    cornered = sum(each.in_corner for each in evidence)
    if 2 * cornered > np.count_nonzero(tp + fp):
        fits = "Read as fractions of the image, they fit the truth. Pass" if is_sure else "If they are fractions, pass"
        message = (
            f"In {counted(cornered, 'image')}, all predictions lie within a pixel of the corner. {fits} "
            f"{flag(relative=True)}."
        )
        finding = Finding("relative-points", message, {"relative": True})
        yield finding if is_sure else finding.as_warning()
    if best != "relative" and chance[best] < 1e-3:
        near = sum(len(each.fits[best].hits) for each in evidence if best in each.fits)
        message = (
            f"With x and y swapped, {near:,} of the {np.sum(tp + fp):,} predicted points lie near a true point, "
            f"whereas {tp.sum():,} match as given. Give x before y."
        )
        finding = Finding("points-transposed", message)
        yield finding if is_sure else finding.as_warning()


def _partial_table(tally: Tally, has_row: Bools, points: Ints) -> Iterator[Finding]:
    """A table has no row for an image without points, nor for one that the model never saw."""
    findable = np.isin(tally.truth, tally.predicted) & (tally.truth < len(tally.classes))
    objects = np.bincount(tally.image[findable], minlength=len(tally))
    if not leaves_out_too_many(objects, has_row, points):
        return
    seen = has_row[objects > 0]
    message = (
        f"The table has no row for {np.sum(~seen):,} of the {len(seen):,} images with points, so those count as "
        f"missed. If the model was run only on the others, pass {flag(images='predicted')}. If it found nothing "
        f"there, pass {flag(images='all')}."
    )
    # A weak model fails here and there, while a run that was cut off lacks one stretch of the images.
    is_cut_off = np.count_nonzero(np.diff(seen)) == 1 and math.comb(len(seen), int(seen.sum())) > 2 / UNLIKELY
    yield Finding(
        "partial-predictions" if is_cut_off else "images-without-detections", message, {"images": "predicted"}
    )


def average_precision(hits: Bools, weights: Floats, true: float) -> float:
    """Unlike COCO's, this takes the precision at a recall of 0 to be 1, if there is any hit."""
    hits, weights = hits[weights > 0], weights[weights > 0]
    if not hits.any():
        return 0.0
    found = np.cumsum(hits * weights)
    best = np.maximum.accumulate((found / np.cumsum(weights))[::-1])[::-1]
    return float((1 + np.append(best, 0)[np.searchsorted(found / true, _RECALLS[1:])].sum()) / len(_RECALLS))
