"""What detection puts into the pages: its analyses, and every detection and object as rows that the script draws."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools
from cocobridge._core.errors import InputError, OptionError, counted
from cocobridge._core.options import InputOptions
from cocobridge._core.tables import records
from cocobridge._core.task import Task
from cocobridge._io.annotations.pictures import find_photos
from cocobridge._report.packing import compressed, svg_paths
from cocobridge._report.photos import PhotoSet
from cocobridge._report.presentations.base import OUTLINES, Contents, Presentation
from cocobridge._tasks.detection import plotted
from cocobridge._tasks.detection.calibration.result import Calibration, calibrate_run
from cocobridge._tasks.detection.diff.result import diff_operating_point
from cocobridge._tasks.detection.errors.error_types import MISSED, TYPES
from cocobridge._tasks.detection.errors.weak_slices import weakest_slices
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.examples import example_images, telling
from cocobridge._tasks.detection.scenes import (
    Part,
    outline,
    renumbered,
    scene_tables,
    shapes_of,
    suspects_of,
    verdict_columns,
)
from cocobridge._tasks.detection.slices import attribute_names, usual_fields
from cocobridge._tasks.detection.task import Detection

_IMAGES = 120
_LISTED_SUSPECTS = 12
_TYPES = (
    ("", "all errors"),
    ("fp", "false positives"),
    *((name, "· " + name.replace("_", " ")) for name in TYPES[:MISSED]),
    ("fn", "false negatives"),
    ("missed", "· missed"),
    ("under_threshold", "· missed, under threshold"),
    ("tp", "true positives"),
    ("ignored", "ignored"),
    ("all", "everything"),
)


class DetectionPresentation(Presentation[Evaluation]):
    page = "detection.html"
    script = "detections.js"
    nothing = "(background)"

    def __init__(self, truth: Any, runs: Mapping[str, Evaluation], by: Sequence[str]) -> None:
        super().__init__(truth, runs, by)
        self._suspects: dict[Evaluation, list[dict[str, Any]]] = {}

    @classmethod
    def waterfall_ends(cls, task: Task, against: str | Sequence[str | None] | None, runs: int) -> list[str | None]:
        given = [against] if against is None or isinstance(against, str) else list(against)
        if len(given) not in (1, runs):
            raise OptionError(
                f"{flag('against')} is given {len(given)} times for {counted(runs, 'run')}. Give it once, or once "
                "for each run."
            )
        for name in filter(None, given):
            replace(cast(Detection, task).scoring, rules=name)  # It refuses rules that cannot work.
        return given * (runs // len(given))

    def about(self) -> str:
        """Also say why the file has more annotations than there are objects to find."""
        run, gt, objects = self.first, self.first.gt, self.first.fixed.micro.objects
        sizes = (
            counted(len(gt.images), "image"),
            counted(len(gt.classes), "class", "classes"),
            counted(objects, "object"),
        )
        text = f"{run.geometry.title} on {gt.source}, by {self.rules}: {', '.join(sizes)} to find."
        if len(gt) <= objects:
            return text
        return (
            f"{text} Of its {len(gt):,} annotations, {len(gt) - objects:,} need not be found, because they are crowds, "
            "are marked as difficult, lack the shape that is scored, or are outside the chosen slice."
        )

    def settings(self, run: Evaluation) -> dict[str, Any]:
        defaults, threshold = vars(InputOptions(iou_type=run.options.iou_type)), run.scoring.score_threshold
        given = [f"{name}={value}" for name, value in vars(run.options).items() if str(value) != str(defaults[name])]
        each = [f"{name}={value}" for name, value in threshold.items()] if isinstance(threshold, Mapping) else []
        return {
            "predictions": run.predictions.source,
            "input": run.description,
            "options": ", ".join(given),
            "score threshold": ", ".join(each) or str(threshold),
        }

    def contents(self, against: Sequence[str | None], recorded: Sequence[Mapping[str, Any]]) -> Contents:
        from cocobridge._report.figures import own_charts, shared_charts
        from cocobridge._report.reliability import reliability_chart

        runs = list(self)
        waterfalls = [
            plotted.waterfalls(run, replace(run.scoring, rules=end).benchmark if end else None, each.get("framework"))
            for run, end, each in zip(runs, against, recorded, strict=True)
        ]
        own = {run.name: own_charts(run, each) for run, each in zip(runs, waterfalls, strict=True)}
        calibrations = list(map(_calibration, runs))
        for run, calibration in zip(runs, calibrations, strict=True):
            if calibration:  # The calibrated scores are left out, because they were fitted to this same set.
                chart = reliability_chart(calibration)
                own[run.name][chart.name] = replace(chart, title="Precision against score", lines=chart.lines[:2])
        values = {
            "waterfalls": waterfalls,
            "best": list(map(plotted.best_f1, runs)),
            "findings": [diff_operating_point(run).values["findings"] for run in runs],
            "by_threshold": compressed(plotted.counts_by_threshold(runs) | {"colours": self.colours}),
            "weakest": [records(weakest_slices(run)) for run in runs],
            "calibrations": calibrations,
            "suspects": list(map(self.suspects, runs)),
            "listed_suspects": _LISTED_SUSPECTS,
        }
        return Contents(shared_charts(runs), own, values)

    def suspects(self, run: Evaluation) -> list[dict[str, Any]]:
        if run not in self._suspects:
            self._suspects[run] = suspects_of(run)
        return self._suspects[run]

    def shows(self, metric: str) -> bool:
        return metric not in self.first.result.metrics or self.first.benchmark.computes(metric)

    @property
    def classes(self) -> Sequence[str]:
        return self.first.gt.classes.names

    def usual_fields(self) -> Sequence[str]:
        return usual_fields(self.first.gt) if len(self.first.gt) else ()

    def further_fields(self) -> Sequence[str]:
        return list(attribute_names(self.first.gt))

    def slice_counts(self, run: Evaluation, threshold: float) -> dict[str, Any]:
        if math.isfinite(threshold):
            run = replace(run, scoring=replace(run.scoring, score_threshold=threshold))
        return super().slice_counts(run, threshold)

    def in_brief(self, part: Evaluation) -> dict[str, Any]:
        return {name: getattr(part.fixed.micro, name) for name in ("fp", "fn", "recall")}

    def filters(self) -> dict[str, Any]:
        return {
            "type": _TYPES,
            "change": (("fixed", "fixed"), ("broke", "broke"), ("more_fp", "more false positives")),
            "sort": (("", "severity"), ("count", "count"), ("size", "size"), ("order", "image")),
            "keys": OUTLINES,
            "scores": self._score_range,
            "counted_at": f"{self.first.geometry.overlap} ≥ {self.first.scoring.iou_threshold}",
        }

    @cached_property
    def _score_range(self) -> tuple[float, float]:
        return plotted.score_range(list(self))

    def photos(self, *, for_a_file: bool) -> PhotoSet | None:
        """Photos go into a file only when the user asks for them, because files are passed on to others."""
        gt, options = self.first.gt, self.first.options
        if for_a_file and options.image_dir is None:
            return None
        return PhotoSet(find_photos(self.truth, gt, options), gt.images, options.image_dir)

    def example_images(self) -> tuple[list[int], int]:
        listed = [row["image"] for run in self for row in self.suspects(run)[:_LISTED_SUSPECTS]]
        return example_images(list(self), listed, _IMAGES)

    def own_tables(self, images: Bools, *, is_sample: bool) -> dict[str, Any]:
        runs = list(self)
        if not is_sample:
            return scene_tables(runs, Part.whole(runs))
        part = Part(images, images[self.first.gt.image], [telling(run) & images[run.predictions.image] for run in runs])
        suspects = [self._held_suspects(run, rows, part) for run, rows in zip(runs, part.detections, strict=True)]
        tables = scene_tables(runs, part)
        outlines = [
            self.details("outlines", table, np.flatnonzero(held).tolist())
            for table, held in enumerate([part.objects, *part.detections])
            if tables["outlined"]
        ]
        verdicts = [
            [
                None if each.field.of_images else verdict_columns(run, rows, part.objects, self.slice_of(run, each))
                for each in self.slices
            ]
            for run, rows in zip(runs, part.detections, strict=True)
        ]
        return tables | {"details": {"outlines": outlines, "suspects": suspects, "verdicts": verdicts}}

    def _held_suspects(self, run: Evaluation, held: Bools, part: Part) -> list[dict[str, Any]]:
        """Return the suspect labels in the sample. Their detections are added to `held`, whatever their scores."""
        here = [row | {"rank": rank} for rank, row in enumerate(self.suspects(run)) if part.images[row["image"]]]
        objects, detections = (np.array([row[key] for row in here], dtype=int) for key in ("object", "detection"))
        held[detections[detections >= 0]] = True
        columns = renumbered(objects, part.objects).tolist(), renumbered(detections, held).tolist()
        return [row | {"object": a, "detection": b} for row, a, b in zip(here, *columns, strict=True)]

    def details(self, name: str, number: int, rows: Sequence[int]) -> Any:
        """`number` is the position of a run. For outlines, 0 stands for the objects, and the runs start at 1."""
        runs, shapes = list(self), shapes_of(list(self))
        if name == "outlines" and number < len(shapes) and max(rows, default=-1) < len(shapes[number]):
            return [svg_paths(outline(self.first.geometry, self.first.gt.classes, shapes[number], row)) for row in rows]
        if name == "suspects" and number < len(runs):
            return self.suspects(runs[number])
        if name == "verdicts" and number < len(runs) and max(rows, default=-1) < len(self.slices):
            whole, slices = Part.whole(runs), [self.slice_of(runs[number], self.slices[row]) for row in rows]
            if not any(each.field.of_images for each in slices):
                return [verdict_columns(runs[number], whole.detections[number], whole.objects, each) for each in slices]
        return None


def _calibration(run: Evaluation) -> Calibration | None:
    """Return None for a run without detections, or one whose scores are not probabilities."""
    try:
        return calibrate_run(run)
    except InputError:
        return None
