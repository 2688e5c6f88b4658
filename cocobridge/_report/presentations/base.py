"""What the report and the explorer ask about runs. Metrics, classes and slices are read from their results alone."""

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
from cocobridge._report.charts import Chart, cell_text, colours
from cocobridge._report.photos import PhotoSet
from cocobridge._report.terminal import heading

Size = tuple[float, float]
Charts = dict[str, Chart]
"""By name."""
OUTLINES = (("fp", "FP"), ("fn", "FN"), ("tp", "TP"), ("ignored", "crowd or ignored"))
"""The key to the lines of boxes, masks and segments."""


class Shape(NamedTuple):
    look: str
    """One of tp, fp, fn, ignored, truth, wrong and changed, as the style sheet has them."""
    label: tuple[str, str, str]
    """A sign, a name that may be shortened, and a score."""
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
    """Otherwise the layer lies over the photo."""
    shapes: Sequence[Shape] = ()
    regions: Sequence[tuple[str, float, float]] = ()
    """Names, each with a place inside what it names."""
    borders: str = ""
    problem: str = ""
    needs_photo: bool = False
    """It shows nothing else, and so is left out if there are no photos."""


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
    """Those that have every run in them."""
    own: dict[str, Charts]
    """By run."""
    values: Mapping[str, Any] = {}
    """For the sections that the presentation's own template adds."""


class Gallery(ABC):
    """What the viewer needs. It pages through `examples`, which the scripts call images, as they mostly are."""

    script: ClassVar[str]
    """The module that selects examples from the `tables`."""
    has_drawings: ClassVar[bool] = False
    """Whether pictures come from `drawings`, and are not made from the tables."""
    draws_photos: ClassVar[bool] = False
    """Whether those hold the photos too, since an example has more than one."""
    nothing: ClassVar[str] = "(nothing)"
    """What stands for no class in the confusion matrix."""

    names: list[str]
    """Those of the runs."""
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
        """Return the values and words of the filters `type`, `change` and `sort`, and the `keys` to what is drawn.

        With `scores`, which is their range, there are the filters and the threshold that need them.
        """

    @abstractmethod
    def photos(self, *, for_a_file: bool) -> PhotoSet | None:
        """None if no photo is to be shown."""

    @abstractmethod
    def example_images(self) -> tuple[list[int], int]:
        """Return images in order of need, and how many of the first it takes to show every class."""

    def tables(self, images: Sequence[int] | None) -> dict[str, Any]:
        """Return what the script filters and draws: for a report's sample, numbered anew in order, or else for all."""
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
        """Among them are the `runs`, each with its `name`. A sample has to hold its `details` too."""

    def details(self, name: str, number: int, rows: Sequence[int]) -> Any:
        """Return what the explorer's script asks for only when it needs it. None if there is no such thing."""
        return None

    def drawings(self, runs: Sequence[int], image: int, side: int, photos: PhotoSet | None) -> list[dict[str, Any]]:
        """Draw one image for some runs, with maps of up to `side` pixels each way."""
        return []


class Presentation(Gallery, Generic[RunT]):
    """Runs on one ground truth. Looping over it gives them in order."""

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
            raise OptionError(f"{flag('against')} is for detection, and has no meaning for the task {task.name}.")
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
        """Name them, with any grid that is not COCO's, the merged classes and the conditions."""
        return self.first.result._title.partition(", ")[2]

    def on_the_sample(self) -> str:
        classes = ", every class and the top confusions" if self.classes else ""
        return f"From a sample that has the worst {self.noun}s{classes}."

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
        counts = [key for row in run.result._classes[:1] for key, each in row.items() if type(each) is int]
        counts = [key for key in counts if key != "id"]
        rows = {label: row for label, row in rows.items() if not counts or any(row[key] for key in counts)}
        keys = [key for key in next(iter(rows.values()), ()) if any(row[key] is not None for row in rows.values())]
        return {label: {key: row[key] for key in keys if key not in ("id", "name")} for label, row in rows.items()}

    # Slices.

    @abstractmethod
    def usual_fields(self) -> Sequence[str]:
        """List the fields whose slices a report tabulates unasked."""

    def further_fields(self) -> Sequence[str]:
        """List those that the viewer offers as well."""
        return ()

    @cached_property
    def slices(self) -> list[Slice]:
        """Those of the first run: what was asked for, and whatever else cuts the data into a few."""
        listed = []
        for name in dict.fromkeys([*self.by, *self.usual_fields(), *self.further_fields()]):
            slices = partition(self.first.field_named(name), MOST_SLICES if name in self.by else MOST_VALUES) or []
            if not slices and name in self.by:
                raise OptionError(f"{name} has no value, or more than {MOST_SLICES:,}, so it cannot be sliced by.")
            listed += slices if len(slices) > 1 or name in self.by else []
        return listed

    def slice_of(self, run: RunT, each: Slice) -> Slice:
        """Return one of the `slices` as another run has it. Its detections may have the property too."""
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
        """An example lies in a slice of images if its unit does. The verdicts in other slices are `details`."""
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
