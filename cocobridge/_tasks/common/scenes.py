"""The columns by which a page filters and ranks the samples of a `SampleTask`, and its choice of examples."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.tables import Table
from cocobridge._tasks.common.scoring import SampleRun

_TOP_CONFUSIONS = 10
_WORST = 12
_MOST_FOR_COUNTS = 120
"""The sample may grow to this, so that each class's FP and FN lead to an example."""


def common_classes(runs: Sequence[SampleRun]) -> tuple[list[str], list[Ints]]:
    """Name the classes of all runs. Each run gets the position among them of its own classes, and then of no class.

    Runs may number their classes differently, and one may predict a class that the others do not know.
    """
    places: dict[tuple[str, int], int] = {}
    by_run = []
    for run in runs:
        uses, own = Counter[str](), []
        for name in run.tally.classes.values():
            uses[name] += 1
            own.append(places.setdefault((name, uses[name]), len(places)))
        by_run.append(own)
    return [name for name, _ in places], [np.array([*own, len(places)]) for own in by_run]


class SampleColumns:
    """One run, with the labels of `common_classes`."""

    def __init__(self, run: SampleRun, labels: Ints) -> None:
        self.run, self.labels, tally, side = run, labels, run.tally, int(labels[-1]) + 1
        keys = (tally.image.astype(np.int64) * side + labels[tally.truth]) * side + labels[tally.predicted]
        keys, places = np.unique(keys, return_inverse=True)
        self.cells = {"image": keys // side**2, "truth": keys // side % side, "predicted": keys % side}
        """How often each pair of classes met in each image."""
        self.cells["count"] = np.bincount(places, tally.count, len(keys)).astype(np.int64)
        pairs, places = np.unique(keys % side**2, return_inverse=True)
        totals = np.bincount(places, self.cells["count"], len(pairs)).astype(np.int64)
        self.confusion = [tuple(row) for row in np.column_stack([pairs // side, pairs % side, totals]).tolist()]
        """The same over all images."""
        self.by_class = self._class_metric_by_image()

    def _class_metric_by_image(self) -> Table:
        """Each class of each image is made a class of its own, so that the task's `totals` scores them all at once."""
        task, tally, side = self.run.task, self.run.tally, len(self.labels)
        if not task.per_class_metric or not len(tally.truth):
            return {"image": np.zeros(0, int), "label": np.zeros(0, int), "value": np.zeros(0)}
        if tally.columns.keys() != set(task.outcome_columns()):
            return self._class_metric_one_by_one()
        both = np.array([tally.truth, tally.predicted])
        is_class, keys = both < side - 1, tally.image.astype(np.int64) * side + both
        met = np.unique(keys[is_class])
        truth, predicted = np.where(is_class, met.searchsorted(keys), len(met)).astype(np.int32)
        order = np.argsort(predicted, kind="stable")
        apart = replace(
            tally,
            classes=dict.fromkeys(range(len(met)), ""),
            truth=truth[order],
            predicted=predicted[order],
            image=tally.image[order],
            count=tally.count[order],
            columns={name: values[order] for name, values in tally.columns.items()},
        )
        per_class = task.totals(apart, np.ones(len(tally))).per_class
        assert per_class is not None
        return {"image": met // side, "label": self.labels[met % side], "value": per_class[task.per_class_metric] * 1.0}

    def _class_metric_one_by_one(self) -> Table:
        """For a task that keeps more than its rows of outcomes, as tracking does of its few sequences."""
        task, tally, values = self.run.task, self.run.tally, []
        for sample in range(len(tally)):
            per_class = task.totals(tally, np.eye(1, len(tally), sample)[0]).per_class
            assert per_class is not None
            values.append(per_class[task.per_class_metric])
        image, label = np.indices(np.shape(values)).reshape(2, -1)
        return {"image": image, "label": self.labels[label], "value": np.ravel(values) * 1.0}

    def badness(self, metric: str, values: Floats) -> Floats:
        """Flip a metric's sign if needed, so that higher is worse. Undefined values become the lowest."""
        signed = values if self.run.result._metric_set.lower_is_better(metric) else -values
        return np.where(np.isnan(signed), -np.inf, signed)

    def worst(self) -> Ints:
        key = self.run.task.per_unit_metric
        return np.argsort(-self.badness(key, self.run.tally.per_image[key].astype(float)), kind="stable")

    def worst_of_each_class(self) -> list[int]:
        """The weakest classes come first. Of images with an equal metric, the one that is worse as a whole is taken."""
        rows, place = self.by_class, np.argsort(self.worst())
        badness = self.badness(self.run.task.per_class_metric, rows["value"])
        order = np.lexsort((place[rows["image"]], -badness))
        return list(rows["image"][order[np.sort(np.unique(rows["label"][order], return_index=True)[1])]].tolist())

    def of_errors(self) -> list[int]:
        """Return the image with the most of each confusion, the commonest first. Misses and false ones come last."""
        cells, nothing, order = self.cells, self.labels[-1], np.argsort(-self.cells["count"], kind="stable")
        pairs = zip(*(cells[key][order].tolist() for key in ("truth", "predicted")), strict=True)
        most = dict(reversed(list(zip(pairs, cells["image"][order].tolist(), strict=True))))
        wrong = sorted(self.confusion, key=lambda cell: (nothing in cell[:2], -cell[2]))
        return [most[truth, predicted] for truth, predicted, _ in wrong if truth != predicted]

    def of_uncovered_counts(self, chosen: Collection[int]) -> list[int]:
        """Add an image for each class whose false negatives, or false positives, the chosen ones do not show."""
        cells, added = self.cells, dict.fromkeys(chosen)
        wrong = np.flatnonzero(cells["truth"] != cells["predicted"])
        wrong = wrong[np.argsort(-cells["count"][wrong], kind="stable")]
        for side in ("truth", "predicted"):
            for label in np.unique(cells[side][wrong]).tolist():
                images = cells["image"][wrong[cells[side][wrong] == label]].tolist()
                if added.keys().isdisjoint(images):
                    added[images[0]] = None
        return list(added)


def example_images(runs: Sequence[SampleColumns], enough: int) -> tuple[list[int], int]:
    """Return images in order of need, and how many of the first it takes to show the worst of every class."""
    worst, errors = np.transpose([run.worst() for run in runs]), [run.of_errors() for run in runs]
    chosen = dict.fromkeys(worst[:_WORST].ravel().tolist())
    chosen |= dict.fromkeys(image for each in errors for image in each[:_TOP_CONFUSIONS])
    chosen |= dict.fromkeys(image for run in runs for image in run.worst_of_each_class())
    needed = len(chosen)
    for run in runs:
        chosen = dict.fromkeys(run.of_uncovered_counts(chosen))
    enough = max(enough, min(len(chosen), _MOST_FOR_COUNTS))
    chosen |= dict.fromkeys([*(image for each in errors for image in each), *worst[:enough].ravel().tolist()])
    return list(chosen)[: max(needed, enough)], needed
