"""What a task that scores each sample by itself puts into the pages. It needs no more than the task declares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cocobridge._core.arrays import Bools
from cocobridge._core.errors import OptionError, counted
from cocobridge._core.slices import MOST_VALUES, partition
from cocobridge._core.tables import Table
from cocobridge._io.annotations.pictures import confined
from cocobridge._report.charts import Bars, Chart, Charts, Matrix, cell_text
from cocobridge._report.count_charts import bars_by_run, largest_classes, predicted_counts
from cocobridge._report.photos import PhotoSet
from cocobridge._report.presentations.base import Contents, Drawing, Presentation
from cocobridge._report.presentations.drawings import Canvas, style_of
from cocobridge._report.terminal import heading
from cocobridge._tasks.common.base import KEEPS_NO_PREDICTIONS
from cocobridge._tasks.common.scenes import SampleColumns, common_classes, example_images
from cocobridge._tasks.common.scoring import SampleRun

_IMAGES = 48
_BINS = 10
_TYPES = (("", "no filter"), ("fp", "false positives"), ("fn", "false negatives"), ("wrong_class", "wrong class"))


class SamplePresentation(Presentation[SampleRun]):
    script = "samples.js"
    has_drawings = True

    def __init__(self, truth: Any, runs: Mapping[str, SampleRun], by: Sequence[str]) -> None:
        super().__init__(truth, runs, by)
        self.task = self.first.task
        self.style = style_of(self.task)
        self._classes, labels = common_classes(list(self))
        self._columns = {run: SampleColumns(run, own) for run, own in zip(self, labels, strict=True)}
        self._pairs = {run: run.paired.by_name() for run in self if run.paired}

    def check_explorable(self) -> None:
        if len(self._pairs) < len(self.runs):
            raise OptionError(KEEPS_NO_PREDICTIONS)

    def about(self) -> str:
        sizes = [counted(len(self.units), self.task.unit)]
        sizes += [counted(len(self.classes), "class", "classes")] if self.classes else []
        scored = f"{self.task.title.capitalize()} on {self.first.truth_name}"
        return f"{scored}, by {self.rules}: {', '.join(sizes)}."

    def settings(self, run: SampleRun) -> dict[str, Any]:
        return {"input": run.description} | {key: each for key, each in run.task.settings().items() if each is not None}

    def contents(self, against: Sequence[str | None], recorded: Sequence[Mapping[str, Any]]) -> Contents:
        shared: list[Chart] = [
            self._histogram(),
            *([self._by_class()] if self.task.per_class_metric and self.classes else []),
        ]
        shared += predicted_counts(self.results)
        return Contents(
            {each.name: each for each in shared}, {name: self._matrix(self.runs[name]) for name in self.runs}
        )

    def _by_class(self) -> Bars:
        key, decimals = self.task.per_class_metric, self.metrics.decimals
        values, sizes = np.full((len(self.runs), len(self.classes)), np.nan), [0] * (len(self.classes) + 1)
        for row, run in zip(values, self, strict=True):
            row[self.labels(run)] = run.result._tables["per_class"][key]
        for truth, _, count in self._columns[self.first].confusion:
            sizes[truth] += count
        labels, left_out = largest_classes(sizes[:-1])
        labels.sort(key=lambda each: -values[0, each])
        rows = [(self.classes[each], f"class={each}", values[:, each]) for each in labels]
        most, title = values[np.isfinite(values)].max(initial=1), f"{heading(key)} per class"
        words = {"title": title, "note": f"For the classes that are in the ground truth.{left_out}", "axis": key}
        return bars_by_run(self.names, rows, most, decimals, name=f"{key}_by_class", section="classes", **words)

    def _histogram(self) -> Bars:
        """Count the samples by their own metric."""
        key, unit = self.task.per_unit_metric, self.task.unit
        values = np.array([run.tally.per_image[key] for run in self], float)
        levels = np.unique(values[np.isfinite(values)])
        if len(levels) > _BINS:
            edges = np.histogram_bin_edges(levels, _BINS)
            counts = np.array([np.histogram(each[np.isfinite(each)], edges)[0] for each in values]).T
            rows = [(f"{edges[at]:.4g} to {edges[at + 1]:.4g}", "", each) for at, each in enumerate(counts)]
        else:
            rows = [(f"{level:.4g}", "", (values == level).sum(axis=1)) for level in levels]
        rest = {"infinite": np.isinf(values), "undefined": np.isnan(values)}
        rows += [(name, "", marked.sum(axis=1)) for name, marked in rest.items() if marked.any()]
        words = {"title": f"Distribution of {heading(key)} over the {unit}s", "axis": f"{unit}s"}
        return bars_by_run(self.names, rows, None, 0, name=f"{unit}s_by_{key}", section="errors", **words)

    def _matrix(self, run: SampleRun) -> Charts:
        if not (cells := self._columns[run].confusion):
            return {}
        in_percent = self.style.counts == "pixel"
        note = (
            "Each cell is a percentage of the pixels in its row."
            if in_percent
            else f"Each cell counts {self.style.counts}s."
        )
        matrix = Matrix(
            name="confusion",
            section="errors",
            title="Confusion matrix",
            note=f"{note} A deeper colour means a larger share of the row.",
            names=self.classes,
            cells=cells,
            nothing=self.nothing,
            in_percent=in_percent,
        )
        return {matrix.name: matrix}

    @property
    def classes(self) -> Sequence[str]:
        return self._classes

    def labels(self, run: SampleRun) -> list[int]:
        return list(self._columns[run].labels[:-1].tolist())

    def usual_fields(self) -> Sequence[str]:
        cuts = {name: partition(self.first.field_named(name), MOST_VALUES) for name in self.units.attributes}
        return [name for name, slices in cuts.items() if slices and len(slices) > 1]

    def filters(self) -> dict[str, Any]:
        return {
            "type": (*_TYPES, ("tp", "true positives")) if self._columns[self.first].confusion else (),
            "change": (("fixed", "better"), ("broke", "worse")),
            "sort": (("", "worst first"), ("best", "best first"), ("order", self.task.unit)),
            "keys": self.style.keys,
        }

    def photos(self, *, for_a_file: bool) -> PhotoSet | None:
        """With --image-dir, even the photos that the truth itself points to are taken only from there."""
        folder, names = self.task.options.image_dir, list(self.units.file_names)
        own = (self.first.paired and self.first.paired.truth.photos) or {}
        if folder is None and not own:
            return None
        return PhotoSet(confined(names, [own.get(name) for name in names], folder, search=True), self.units, folder)

    def example_images(self) -> tuple[list[int], int]:
        return example_images(list(self._columns.values()), _IMAGES)

    def own_tables(self, images: Bools, *, is_sample: bool) -> dict[str, Any]:
        keys = {"unit_metric": self.task.per_unit_metric, "class_metric": self.task.per_class_metric}
        return {
            **{role: {"name": heading(key), "lower": self.metrics.lower_is_better(key)} for role, key in keys.items()},
            "counts": self.style.counts,
            "runs": [{"name": name, **self._of_run(run, images)} for name, run in self.runs.items()],
        }

    def _of_run(self, run: SampleRun, images: Bools) -> dict[str, Any]:
        def held(table: Table) -> Table:
            rows = images[table["image"]]
            kept = {key: column[rows] for key, column in table.items()}
            return kept | {"image": (np.cumsum(images) - 1)[kept["image"]]}

        columns = self._columns[run]
        return {
            "metrics": [
                {"key": name, "name": heading(name), "is_whole": column.dtype.kind != "f" or name == "rank"}
                | {"values": column[images].tolist() if column.dtype == object else column[images].astype(float)}
                for name, column in run.tally.per_image.items()
                if name != "image"
            ],
            "cells": held(columns.cells),
            "by_class": held(columns.by_class),
            **self._overview(run),
        }

    def _overview(self, run: SampleRun) -> dict[str, Any]:
        """Return the explorer's table of classes, the worst first, and its confusion matrix."""
        columns, key, rows = self._columns[run], self.task.per_class_metric, self.class_rows(run)
        listed = [name for name in (key, "fp", "fn") if name in next(iter(rows.values()), ())]
        badness = columns.badness(key, np.array([row.get(key) for row in rows.values()], float))
        labels = np.array(list(rows), int)[np.argsort(-badness, kind="stable")].tolist()
        return {
            "confusion": columns.confusion,
            "class_columns": [[name, heading(name)] for name in listed],
            "class_rows": [
                [label, *(cell_text(rows[label][name], self.metrics.decimals) for name in listed)] for label in labels
            ],
        }

    def drawings(self, runs: Sequence[int], image: int, side: int, photos: PhotoSet | None) -> list[Any]:
        """An evaluator keeps no predictions, so its images are shown only as photos."""
        canvas, name = Canvas(side, photos.sizes[image] if photos else None), self.units.file_names[image]
        return [
            self.style.draw(run.task, self._pairs[run][name], run.scored[image], canvas).plain()
            if run in self._pairs
            else Drawing().plain()
            for run in (self.runs[self.names[each]] for each in runs)
        ]
