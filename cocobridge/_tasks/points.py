"""Points: predictions are assigned to true points within a distance, measured in fractions of the image's sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cocobridge._formats.annotations.yolo_layout import description, find_layout
from cocobridge._formats.io.image_files import ImageFolder, image_size
from cocobridge._formats.io.source import Source
from cocobridge._formats.io.words import class_key
from cocobridge._model.arrays import Floats, Ints, ratio
from cocobridge._model.errors import InputError, OptionError, excerpt, first_few
from cocobridge._model.options import InputOptions
from cocobridge._model.task_options import TaskOptions
from cocobridge._tasks.base import ImageTask, Totals
from cocobridge._tasks.point_matching import average_precision, match_points
from cocobridge._tasks.reading.pairing import Pair, Side
from cocobridge._tasks.reading.point_lists import PointList, box_centres, read_points
from cocobridge._tasks.state import ImageFinding, Scored, Tally, counts, digest, mean_of, rates


@dataclass(frozen=True)
class Rules:
    distances: tuple[float, ...] = tuple(step / 100 for step in range(1, 11))
    most_true_points: int | None = None


class Points(ImageTask[Rules]):
    name = "points"
    takes = ("names", "labels", "distances", "relative")
    presets: ClassVar = {"cocobridge": Rules(), "libreyolo": Rules(most_true_points=120)}
    causes: ClassVar = {"most_true_points": "How many of an image's true points are kept"}
    headline = of_a_class = of_an_image = "f1"
    errors = ("MLE", "MAE", "RMSE")
    threaded = False

    def __init__(self, options: TaskOptions) -> None:
        super().__init__(options)
        given: Any = self.rules.distances
        try:
            distances = sorted(set(map(float, given.split(",") if isinstance(given, str) else np.ravel(given))))
        except (TypeError, ValueError):
            distances = []
        if not distances or not all(0 < each <= 1.5 for each in distances):
            raise OptionError(f"distances is {excerpt(given)}; give fractions of the image, such as 0.01,0.02.")
        self.rules = replace(self.rules, distances=tuple(distances))

    def read_truth(self, given: Any) -> Side:
        source = Source(given)
        if source.path is not None and (source.is_folder or description(source.path)):
            reading = InputOptions(split=self.options.get("split"), image_dir=self.options.get("image_dir"))
            layout = find_layout(source.path, reading)
            self.classes = self.classes or layout.names or {}
            return box_centres(layout, source.name)
        side = read_points(given, "truth")
        names = {key for item in side.items for key in item.classes if isinstance(key, str)}
        names = {name for name in names if isinstance(class_key(name), str)}
        self.classes = self.classes or dict(enumerate(sorted(names)))
        if "image_dir" not in self.options or side.names is None:
            return side
        folder = ImageFolder(self.options["image_dir"])
        photos = {name: photo for name in side.names if (photo := folder.find(name))}
        sized = [item._replace(size=item.size or photos.get(n)) for n, item in zip(side.names, side.items, strict=True)]
        return side._replace(items=sized, photos=photos)

    def read_predictions(self, given: Any, truth: Side) -> Side:
        return read_points(given, "predictions")

    def located(self, pair: Pair) -> tuple[Floats, Floats, list[ImageFinding]]:
        """Return the true and the predicted points as fractions of the image."""
        truth: PointList = pair.truth
        prediction: PointList = pair.prediction
        size = image_size(truth.size) if isinstance(truth.size, Path) else truth.size
        notes = []
        if size and isinstance(prediction.size, tuple) and tuple(size) != prediction.size:
            raise InputError(
                f"The points of {pair.place} were predicted for an image of {prediction.size}, but it is {size}. "
                "Predict on the images of the truth."
            )
        sides = []
        for points in (truth, prediction):
            where = points.where(pair.place)
            if not np.isfinite(points.xy).all() or (points.scores is not None and not np.isfinite(points.scores).all()):
                raise InputError(f"{where} has a coordinate or a score that is NaN or infinite. Correct it.")
            fractions = points.fractions or (points is prediction and "relative" in self.options)
            own: Any = (1, 1) if fractions else size or prediction.size
            largest = np.abs(points.xy).max(initial=0)
            if (own is None and largest > 2) or (own is not None and not min(own) > 0):
                raise InputError(
                    f"{where} is in pixels, and the image's size is unknown. Pass --image-dir DIR, or give its `width` "
                    "and `height` in a table, or its `orig_size` in a dict.",
                    fix={"image_dir": ...},
                )
            xy = points.xy / (own or 1)
            if points is prediction and own and max(own) > 2 and 0 < largest <= 1:
                text = f"{where} lies within one pixel of the corner. If it is in fractions, pass --relative."
                notes.append(ImageFinding("relative-points", text, {"relative": True}))
            elif np.abs(xy - 0.5).max(initial=0) > 0.6 and not notes:
                text = f"{where} reaches well outside the image, and was clipped. Check that x comes before y."
                notes.append(ImageFinding("outside-image", text))
            sides.append(xy.clip(0, 1))
        return sides[0], sides[1], notes

    def score(self, pair: Pair) -> Scored:
        true_xy, xy, notes = self.located(pair)
        true, predicted = self.labels(pair, pair.truth, 0), self.labels(pair, pair.prediction, self.offset)
        hashed = digest(true.astype("<i8"), true_xy.astype("<f4"))
        if len(true) > (most := self.rules.most_true_points or len(true)):
            text = f"{self.preset} drops all but {most} of the {len(true)} true points of {pair.place}."
            notes.append(ImageFinding("points-dropped", f"{text} Leave out --rules."))
            true, true_xy = true[:most], true_xy[:most]
        scores = np.ones(len(xy)) if pair.prediction.scores is None else pair.prediction.scores
        if pair.prediction.scores is None and len(xy):
            text = f"{pair.prediction.where(pair.place)} has no scores, which mAP_sweep ranks by."
            notes.append(ImageFinding("no-scores", text))
        outcomes = match_points(true_xy, true, xy, predicted, scores, self.rules.distances)
        tp = int(np.sum(outcomes[:, 0] == outcomes[:, 1]))
        if 2 * tp < min(len(true), len(xy)):
            turned = match_points(true_xy, true, xy[:, ::-1], predicted, scores, self.rules.distances[:1])
            if np.sum(turned[:, 0] == turned[:, 1]) > 2 * tp:
                text = f"{pair.prediction.where(pair.place)} fits better with x and y exchanged. Give x before y."
                notes.append(ImageFinding("points-transposed", text, kind="most"))
        fp, fn = len(xy) - tp, len(true) - tp
        f1 = float(ratio(2 * tp, len(true) + len(xy)))
        return Scored(hashed, {"f1": f1, "tp": tp, "fp": fp, "fn": fn, "count_error": fp - fn}, outcomes, notes)

    def tally(self, images: Sequence[Scored]) -> Tally:
        """Rank once: by class, then by score. Equal scores keep the order of the images."""
        each = super().tally(images)
        order = np.lexsort((-each.more[:, 0], each.predicted))
        columns = ("image", "truth", "predicted", "count", "more")
        return replace(each, **{column: getattr(each, column)[order] for column in columns})

    def totals(self, tally: Tally, weights: Floats) -> Totals:
        tp, true, predicted = tally.margins(weights)
        weight = weights[tally.image]
        bounds = np.searchsorted(tally.predicted, np.arange(len(true) + 1))
        averages = np.full((len(true), len(self.rules.distances)), np.nan)
        for label in np.flatnonzero(true):
            own = slice(bounds[label], bounds[label + 1])
            averages[label] = [average_precision(hits > 0, weight[own], true[label]) for hits in tally.more[own, 2:].T]
        each = rates(tp, true, predicted)
        miscount = tally.per_image["count_error"]
        metrics = {key: mean_of(values, true + predicted > 0) for key, values in each.items()} | {
            "MLE": float(ratio(np.sum(tally.more[:, 1] * weight), tp.sum(), 0)),
            "MAE": np.average(np.abs(miscount), weights=weights),
            "RMSE": np.sqrt(np.average(miscount**2, weights=weights)),
            "mAP_sweep": mean_of(averages.mean(axis=1), true > 0),
            "mAP_first": mean_of(averages[:, 0], true > 0),
        }
        return Totals(metrics, each | {"AP_sweep": averages.mean(axis=1)} | counts(tp, true, predicted))

    def labels(self, pair: Pair, points: PointList, offset: int) -> Ints:
        ids = {name: number for number, name in self.classes.items()}
        if None in points.classes:
            if len({*self.classes} or {0, *pair.truth.classes, *pair.prediction.classes} - {None, "0"}) > 1:
                raise InputError(
                    f"{points.where(pair.place)} has no classes, and there are several. Give each its own."
                )
            return np.full(len(points.xy), min(self.classes, default=0))
        labels = []
        for key, name in zip(points.classes, points.names or points.classes, strict=True):
            number = class_key(str(key))
            label = ids.get(name) if isinstance(name, str) else None
            if label is None and isinstance(number, int):
                label = number - offset
            if label is None or not (label in self.classes if self.classes else 0 <= label < 2**31):
                one_over = points is pair.prediction and self.is_one_past_last(label)
                advice, fix = self.renumbering(1) if one_over else ("Pass --names FILE with all classes.", {})
                raise InputError(
                    f"{points.where(pair.place)} has the class {key!r}, which is none "
                    f"of {first_few(list(ids)) or 'the numbers from 0'}. {advice}",
                    fix=fix,
                )
            labels.append(label)
        return np.array(labels, dtype=np.int64)
