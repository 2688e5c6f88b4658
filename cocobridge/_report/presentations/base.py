"""The interface between runs and the two pages. Metrics, classes and slices are read from the results alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Ints
from cocobridge._core.columns import Images
from cocobridge._core.errors import OptionError
from cocobridge._core.result import Result
from cocobridge._core.slices import MOST_SLICES, MOST_VALUES, Slice, partition
from cocobridge._core.task import RunT, Task
from cocobridge._report.charts import Charts, cell_text, colours
from cocobridge._report.evaluation import on_the_grid
from cocobridge._report.photos import PhotoSet
from cocobridge._report.tables import is_true_or_predicted
from cocobridge._report.terminal import heading

Size = tuple[float, float]
OUTLINES = (("fp", "FP"), ("fn", "FN"), ("tp", "TP"), ("ignored", "crowd or ignored"))
"""The legend for the lines of boxes, masks and segments."""


class Shape(NamedTuple):
    look: str
    """One of tp, fp, fn, ignored, truth, wrong and changed, as the style sheet has them."""
    label: tuple[str, str, str]
    """A tag such as "FP", a name that may be shortened, and a score."""
    reason: str
    classes: tuple[str | None, str | None]
    """The true and the predicted class of the confusion matrix's cell that counts it."""
    paths: tuple[str, str] = ("", "")
    """Its lines and its dots."""
    box: Sequence[float] | None = None
    """Its x, y, width and height, which are drawn if it has no paths."""
    item: int | None = None
    """Shapes with one item are listed once, and are picked together."""


class Pane(NamedTuple):
    title: str = ""
    size: Size = (0, 0)
    layer: str = ""
    is_opaque: bool = False
    """Whether the layer replaces the photo. If not, it is drawn over the photo."""
    shapes: Sequence[Shape] = ()
    regions: Sequence[tuple[str, float, float]] = ()
    """The name of each region, with the x and y of a point inside it."""
    borders: str = ""
    problem: str = ""
    needs_photo: bool = False
    """Whether the pane shows only the photo. Such a pane is left out if there are no photos."""


class Drawing(NamedTuple):
    panes: Sequence[Pane] = (Pane(needs_photo=True),)
    """By default, the photo alone."""
    legend: Sequence[tuple[str, str]] = ()
    """Names, each with its colour in CSS."""

    def plain(self) -> dict[str, Any]:
        panes = [pane._asdict() | {"shapes": [each._asdict() for each in pane.shapes]} for pane in self.panes]
        return {"panes": panes, "legend": self.legend}


class Contents(NamedTuple):
    shared: Charts
    """The charts that show all runs together."""
    own: dict[str, Charts]
    """The charts of each run, by the run's name."""
    values: Mapping[str, Any] = {}
    """For the sections that the presentation's own template adds."""


class Gallery(ABC):
    """What the viewer needs to page through `examples`. The scripts call each example an image, as most are."""

    script: ClassVar[str]
    """The module that selects examples from the `tables`."""
    has_drawings: ClassVar[bool] = False
    """Whether pictures come from `drawings`, and are not made from the tables."""
    draws_photos: ClassVar[bool] = False
    """Whether the drawings include the photos, because an example has more than one photo."""
    nothing: ClassVar[str] = "(nothing)"
    """The name of the confusion matrix's row and column for no class."""

    names: list[str]
    """The names of the runs."""
    examples: Images
    noun: str
    """What an example is called."""
    decimals: int

    @abstractmethod
    def about(self) -> str:
        """Say what was scored, and by which rules."""

    @property
    @abstractmethod
    def classes(self) -> Sequence[str]:
        """The names of all runs' classes. A label on a page is a position among these."""

    @abstractmethod
    def filters(self) -> dict[str, Any]:
        """Return the choices of the filters `type`, `change` and `sort`, and the legend of the shapes as `keys`.

        If the result has `scores`, which is their range, the page also gets the threshold and the score filters.
        """

    @abstractmethod
    def photos(self, *, for_a_file: bool) -> PhotoSet | None:
        """None if no photo is to be shown."""

    @abstractmethod
    def example_images(self) -> tuple[list[int], int]:
        """Return the images, most important first, and how many of the first ones are needed to show every class."""

    def tables(self, images: Sequence[int] | None) -> dict[str, Any]:
        """Return the data that the script filters and draws.

        `images` is a report's sample, which is numbered again from 0. None means all images.
        """
        every = self.examples
        held = np.ones(len(every), dtype=bool) if images is None else np.isin(np.arange(len(every)), images)
        rows = np.flatnonzero(held).tolist()
        return {
            "unit": self.noun,
            "decimals": self.decimals,
            "classes": self.classes,
            "nothing": self.nothing,
            "sampled_from": len(every),
            "images": {
                "id": [str(every.ids[image]) for image in rows],
                "file_name": [every.file_names[image] for image in rows],
                "size": every.sizes_wh[held],
            },
            **self.slice_tables(held),
            **self.own_tables(held, is_sample=images is not None),
        }

    def slice_tables(self, examples: Bools) -> dict[str, Any]:
        return {"fields": [], "slices": []}

    @abstractmethod
    def own_tables(self, images: Bools, *, is_sample: bool) -> dict[str, Any]:
        """Return the task's own tables, including `runs` with each run's `name`. A sample also needs its `details`."""

    def details(self, name: str, number: int, rows: Sequence[int]) -> Any:
        """Return what the explorer's script asks for only when it needs it. None if there is no such thing."""
        return None

    def drawings(self, runs: Sequence[int], image: int, side: int, photos: PhotoSet | None) -> list[dict[str, Any]]:
        """Draw one image for some runs, with maps of up to `side` pixels each way."""
        return []


class Presentation(Gallery, Generic[RunT]):
    """Presents several runs on one ground truth. Iterating over it gives the runs in order."""

    page: ClassVar[str] = "page.html"
    """The report's template. Another one extends this by further sections."""

    def __init__(self, truth: Any, runs: Mapping[str, RunT], by: Sequence[str]) -> None:
        self.truth, self.runs, self.by = truth, runs, by
        self.results = {name: run.result for name, run in runs.items()}
        self.names, self.colours = list(runs), colours(len(runs))
        self.first = runs[self.names[0]]
        self.metrics, self.units = self.first.result._metric_set, self.first.units
        self.examples, self.noun, self.decimals = self.units, self.metrics.unit, self.metrics.decimals

    def __iter__(self) -> Iterator[RunT]:
        return iter(self.runs.values())

    @classmethod
    def waterfall_ends(cls, task: Task, against: str | Sequence[str | None] | None, runs: int) -> list[str | None]:
        """Check `against` before anything is read, and return it for each run."""
        if against is not None:
            raise OptionError(f"{flag('against')} is only for detection, and cannot be used with the task {task.name}.")
        return [None] * runs

    def check_explorable(self) -> None:
        """Refuse runs whose images cannot be drawn."""

    @abstractmethod
    def settings(self, run: RunT) -> dict[str, Any]:
        """Return how a run was read and scored."""

    @abstractmethod
    def contents(self, against: Sequence[str | None], recorded: Sequence[Mapping[str, Any]]) -> Contents:
        """Make the report's charts. `recorded` is what each run's sidecar says."""

    @property
    def rules(self) -> str:
        """The name of the rules, with any thresholds that are not COCO's, the merged classes and the conditions."""
        return self.first.result._title.partition(", ")[2]

    @property
    def grid(self) -> str:
        """The end of a table's title, which names the IoU thresholds and object sizes if they are not COCO's."""
        return on_the_grid(self.first.result)

    def on_the_sample(self) -> str:
        classes = ", every class and the most common confusions" if self.classes else ""
        return f"These examples are a sample that includes the worst {self.noun}s{classes}."

    # Metrics and classes.

    def shows(self, metric: str) -> bool:
        """False for a metric that these rules never compute."""
        return True

    @property
    def compared(self) -> list[str]:
        """The metrics that get intervals, the headline first."""
        names = dict.fromkeys([self.metrics.headline, *self.first.result._compared])
        return [name for name in names if self.shows(name)]

    def groups(self) -> dict[str, dict[str, list[Any]]]:
        """Return every overall metric: by the title of its group, by name, and by run."""
        read = {each.title: [each.read(run.result._summary) for run in self] for each in self.metrics.groups}
        return {
            title: {name: [each.get(name) for each in by_run] for name in by_run[0] if self.shows(name)}
            for title, by_run in read.items()
        }

    def labels(self, run: RunT) -> Sequence[int]:
        """Return the label of each row of a run's `per_class`."""
        return range(len(self.classes))

    def class_rows(self, run: RunT) -> dict[int, dict[str, Any]]:
        """Return by label the classes that are true or predicted somewhere, without the columns that are empty."""
        rows = dict(zip(self.labels(run), run.result._classes, strict=False))
        rows = {label: row for label, row in rows.items() if is_true_or_predicted(row)}
        keys = [key for key in next(iter(rows.values()), ()) if any(row[key] is not None for row in rows.values())]
        return {label: {key: row[key] for key in keys if key not in ("id", "name")} for label, row in rows.items()}

    # Slices.

    @abstractmethod
    def usual_fields(self) -> Sequence[str]:
        """List the fields that a report slices by when the user names none."""

    def further_fields(self) -> Sequence[str]:
        """List the further fields that the viewer offers."""
        return ()

    @cached_property
    def slices(self) -> list[Slice]:
        """The slices of the first run, by the fields that the user named and by every other field with few values."""
        listed = []
        for name in dict.fromkeys([*self.by, *self.usual_fields(), *self.further_fields()]):
            slices = partition(self.first.field_named(name), MOST_SLICES if name in self.by else MOST_VALUES) or []
            if not slices and name in self.by:
                raise OptionError(
                    f"Cannot slice by {name}, because it has no values or more than {MOST_SLICES:,} of them."
                )
            listed += slices if len(slices) > 1 or name in self.by else []
        return listed

    def slice_of(self, run: RunT, each: Slice) -> Slice:
        """Return one of the `slices` for another run. A field of the detections has other values in each run."""
        if run is self.first or each.field.detections is None:
            return each
        cut = partition(run.field_named(each.field.name), MOST_SLICES) or []
        return next(other for other in cut if other.value == each.value)

    def slice_counts(self, run: RunT, threshold: float) -> dict[str, Any]:
        """Score each slice as `--where` does. A `threshold` that is not NaN replaces the run's own, if it has one."""
        rows = [self.in_brief(run.within([self.slice_of(run, each)])) for each in self.slices]
        return {
            "header": [heading(name) for row in rows[:1] for name in row],
            "rows": [[cell_text(value, self.metrics.decimals) for value in row.values()] for row in rows],
        }

    def in_brief(self, part: RunT) -> dict[str, Any]:
        """Return the few values that the explorer lists of a slice."""
        result: Result = part.result
        return {f"{part.unit}s": len(part.units), self.metrics.headline: result.metrics[self.metrics.headline]}

    def slice_tables(self, examples: Bools) -> dict[str, Any]:
        """Return the slices, and which examples are in each slice of images. Slices of objects are in `details`."""
        fields = {each.field.name: each.field for each in self.slices if each.field.of_images}
        places = {name: place for place, name in enumerate(fields)}
        return {
            "fields": [field.slots[self.unit_of_example()[examples]] for field in fields.values()],
            "slices": [
                {"name": f"{each.field.name}={each.value}"}
                | ({"field": places[each.field.name], "chosen": each.chosen} if each.field.of_images else {})
                for each in self.slices
            ],
        }

    def unit_of_example(self) -> Ints:
        return np.arange(len(self.units))
