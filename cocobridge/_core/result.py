"""The result of one evaluation, of any task."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from cocobridge._core.columns import Images
from cocobridge._core.counts import ImageCounts, OperatingPoint, describe_point
from cocobridge._core.findings import Finding
from cocobridge._core.metric import COUNTING, MetricSet
from cocobridge._core.options import IouType
from cocobridge._core.output import loggable, three_places
from cocobridge._core.tables import Gated, finite, frame, records

if TYPE_CHECKING:
    import pandas as pd

ResultT = TypeVar("ResultT", bound="Result")


class Backend(NamedTuple):
    name: str
    version: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Gated):
    """The metrics of one run. Rates are fractions from 0 to 1, and an undefined metric is None.

    Only detection results have `fixed`, `iou_type`, `max_dets` and `eval_backend`.
    """

    task: str
    """The task that was scored, such as "detect" or "depth"."""
    rules: str
    """The framework or benchmark whose scoring rules were used. A metric that it does not compute is None."""
    metrics: dict[str, float | None]
    """The metrics by name. For detection they are AP, AP50, AP75, APs, APm, APl, AR1, AR10, AR100, ARs, ARm and ARl."""
    framework_metrics: dict[str, Any] | None = None
    """The unrounded metrics with a detection framework's own keys and scale. It is None under COCO's rules."""
    other_outputs: "dict[IouType, Result]" = field(default_factory=dict)
    """The results for the run's masks and keypoints, if it has them as well as boxes and no IoU type was given."""
    _metric_set: MetricSet
    _operating_point: OperatingPoint | None = None
    _counts: tuple[ImageCounts, Images] | None = None
    """Set in the tasks that count objects. The classes are the rows of `per_class`."""
    _in_truth: tuple[bool, ...] = ()
    """By row of `per_class`: whether the ground truth has anything of that class."""

    _SHOWN: ClassVar = ("_overview", "per_class", "slices")

    @property
    def fixed(self) -> OperatingPoint:
        """The counts, precision, recall and F1 at the fixed score threshold and IoU threshold."""
        if self._operating_point is None:
            raise self._lacks("fixed")
        return self._operating_point

    @property
    def counting(self) -> dict[str, float | None]:
        """The `MAE`, `RMSE` and `bias` of the predicted number of objects per image, for detection and points."""
        return dict(self._value("counting"))

    @property
    def counts(self) -> "pd.DataFrame":
        """One row per image, with the `true` and the `predicted` number of objects that `counting` is based on."""
        if self._counts is None:
            raise self._lacks("counts")
        return frame(self._counts[0].table(self._counts[1]))

    @property
    def iou_type(self) -> IouType:
        """The kind of shape that was scored, such as "bbox" or "segm"."""
        iou_type: IouType = self._value("iou_type")
        return iou_type

    @property
    def max_dets(self) -> int | None:
        """The most detections per image and class that AP and AR used, or None if there was no cap."""
        cap: int | None = self._value("max_dets")
        return cap

    @property
    def eval_backend(self) -> Backend:
        """The name and version of the library that computed AP and AR."""
        return Backend(**self._value("eval_backend"))

    @property
    def tables(self) -> "dict[str, pd.DataFrame]":
        """All the tables of the result, by their keys in the JSON."""
        return {name: frame(table) for name, table in self._tables.items()}

    @property
    def per_class(self) -> "pd.DataFrame":
        """One row per class, with its metrics (NaN if undefined) and counts. It is empty for depth and restoration."""
        return frame(self._tables.get("per_class", {}))

    @property
    def per_image(self) -> "pd.DataFrame":
        """One row per image, sorted by name. It is empty for detection, where `errors` provides this table."""
        return frame(self._tables.get("per_image", {}))

    @property
    def confusion(self) -> "pd.DataFrame":
        """One row per pair of `truth` and `predicted` class, with its `count`. It is empty for detection."""
        return frame(self._tables.get("confusion", {}))

    @property
    def slices(self) -> "pd.DataFrame":
        """With `by`, one row per slice, with its metrics, its counts, and intervals such as `AP_low` and `AP_high`."""
        import pandas as pd

        rows = []
        for each in self._values.get("slices", ()):
            row = {key: each[key] for key in ("by", "value", f"{self._metric_set.unit}s")}
            row |= self._metric_set.in_brief(each)
            for name, ends in each["intervals"].items():
                row |= {f"{name}_low": ends[0], f"{name}_high": ends[1]} if ends else {}
            rows.append(row)
        return pd.DataFrame(rows)

    def flat(self, *, per_class: bool = False) -> dict[str, float]:
        """Return the finite metrics as `{name: number}`, for loggers such as MLflow and TensorBoard.

        Args:
            per_class: Also include the metrics of each class, named like `class/NAME/AP`. The metrics of slices are
                always included, and are named like `FIELD/VALUE/AP`.

        Returns:
            The values of `metrics` and `counting`. Detection adds the micro counts and rates, and the macro rates under
            names such as `macro_f1`.
        """
        declared, only = self._metric_set, self._metric_set.per_class_metric
        groups: dict[tuple[str, ...], Mapping[str, Any]] = {(): self._overall}
        groups |= {(each["by"], each["value"]): declared.overall(each) for each in self._values.get("slices", ())}
        for row in self._classes if per_class else ():
            groups["class", row["name"]] = {only: row[only]} if only else declared.of_class(row)
        return loggable({(*path, name): finite(value) for path, each in groups.items() for name, value in each.items()})

    def _with_counts(self: ResultT, counts: ImageCounts, images: Images) -> ResultT:
        """Add the counting errors, overall and per class. Drop the images' attributes, which may not pickle."""
        errors, named = counts.errors(), Images(images.ids, images.file_names, images.sizes_wh)
        tables = {**self._tables, "per_class": self._tables["per_class"] | errors.per_class}
        return replace(self._with({COUNTING.title: errors.overall}), _counts=(counts, named), _tables=tables)

    def _with(self: ResultT, values: Mapping[str, Any], *findings: Finding) -> ResultT:
        """Add keys to the JSON, and findings."""
        return replace(self, _values={**self._values, **values}, _findings=(*self._findings, *findings))

    @property
    def _summary(self) -> dict[str, Any]:
        """The keys of the JSON that hold overall metrics."""
        point = {"fixed": self._operating_point.to_dict()} if self._operating_point else {}
        whole = {**self._values, "metrics": self.metrics, **point}
        return {group.path[0]: whole[group.path[0]] for group in self._metric_set.groups}

    @property
    def _overall(self) -> dict[str, Any]:
        return self._metric_set.overall(self._summary)

    @property
    def _compared(self) -> tuple[str, ...]:
        return self._metric_set.compared or tuple(self.metrics)

    @property
    def _classes(self) -> list[dict[str, Any]]:
        return records(self._tables.get("per_class", {}))

    @property
    def _title(self) -> str:
        """Say what was scored, by which rules, and under which conditions."""
        where = f", where {' and '.join(self._values['where'])}" if "where" in self._values else ""
        grid = f", {self._values['grid']} (not COCO's)" if "grid" in self._values else ""
        merged = f", merged into {', '.join(self._values['merge'])}" if "merge" in self._values else ""
        merged = ", class-agnostic" if "class_agnostic" in self._values else merged
        return f"{self._values.get('iou_type', self.task)}, {self.rules} rules{grid}{merged}{where}"

    def _main_tables(self) -> "list[pd.DataFrame]":
        return self._naming_the_grid(super()._main_tables())

    def _naming_the_grid(self, tables: "list[pd.DataFrame]") -> "list[pd.DataFrame]":
        """A typeset table has no title, so add a column that names IoU thresholds or size ranges other than COCO's."""
        return [table.assign(grid=self._values["grid"]) for table in tables] if "grid" in self._values else tables

    @property
    def _overview(self) -> "pd.DataFrame":
        import pandas as pd

        overall = {name: float("nan") if value is None else value for name, value in self._overall.items()}
        own = pd.DataFrame([{name: overall[name] for name in (*self.metrics, *self._compared)}])
        if not self.other_outputs:
            return own
        table = pd.concat([own, *(each._overview for each in self.other_outputs.values())], ignore_index=True)
        table.insert(0, "iou_type", [self.iou_type, *self.other_outputs])
        return table

    def _plain(self) -> dict[str, Any]:
        others = {name: each._plain() for name, each in self.other_outputs.items()}
        return super()._plain() | self._summary | {"other_outputs": others}

    def _body(self) -> Mapping[str, Any]:
        own = {"framework_metrics": self.framework_metrics} if self.framework_metrics else {}
        others = {name: each.to_dict() for name, each in self.other_outputs.items()}
        return {
            **finite({**self._values, "metrics": self.metrics, **own, **self._summary}),
            **{name: records(finite(table)) for name, table in self._tables.items()},
            **({"other_outputs": others} if others else {}),
        }

    def _value(self, key: str) -> Any:
        if key not in self._values:
            raise self._lacks(key)
        return self._values[key]

    def _lacks(self, name: str) -> AttributeError:
        return AttributeError(f"A result of the task {self.task} has no `{name}`. Its values are in `metrics`.")

    def __repr__(self) -> str:
        names = list(dict.fromkeys([self._metric_set.headline, *self.metrics]))[:3]
        metrics = ", ".join(f"{name} {three_places(self.metrics[name])}" for name in names)
        point = f"; {describe_point(self._operating_point)}" if self._operating_point else ""
        return f"<Result {self._title}: {metrics}{point}>"
