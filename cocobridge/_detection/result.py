"""The result of one evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from cocobridge._benchmarks.benchmark import Benchmark
from cocobridge._engine.curves import Curves
from cocobridge._engine.fingerprint import fingerprint
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.operating_point import Counts, OperatingPoint
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import CurveSource, Readout, metrics_of, summarise, value_of
from cocobridge._model.columns import Classes, GroundTruth
from cocobridge._model.options import IouType
from cocobridge._model.output import Output, defined, loggable, three_places

if TYPE_CHECKING:
    import pandas as pd

AVERAGES = ("AP", "AP50", "AP75", "AR")
COUNTS = ("objects", "detections", "tp", "fp", "fn")
RATES = ("precision", "recall", "f1", "miss_rate", "false_alarm_rate")
CLASS_COLUMNS = ("id", "name", *AVERAGES, *COUNTS, *RATES)


BACKENDS = ("native", "faster-coco-eval", "pycocotools")


class Backend(NamedTuple):
    name: str
    version: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Output):
    """AP and AR beside the operating point. Values are fractions from 0 to 1, and None where undefined."""

    metrics: dict[str, float | None]
    """COCO's summary by name: AP, AP50, AP75, APs, APm, APl, AR1, AR10, AR100, ARs, ARm, ARl."""
    fixed: OperatingPoint
    """Counts, precision, recall and F1 at the score and IoU threshold."""
    eval_backend: Backend
    """What computed AP and AR."""
    iou_type: IouType
    """What was compared."""
    max_dets: int | None
    """The cap per image and class that AP and AR were computed under."""
    rules: str = "coco"
    """Whose way of computing AP and AR was followed. What that framework does not compute is None."""
    framework_metrics: dict[str, Any] | None = None
    """The same figures under that framework's own keys and on its own scale, unrounded. None under COCO's rules."""
    other_outputs: "dict[IouType, Result]" = field(default_factory=dict)
    """Unless an IoU type was given: the results of the masks and keypoints that the run has beside its boxes."""
    _classes: list[dict[str, Any]]
    _extras: dict[str, Any] = field(default_factory=dict)
    """Further keys of the JSON."""

    _SHOWN: ClassVar = ("_overview", "per_class", "slices")

    @property
    def per_class(self) -> "pd.DataFrame":
        """A row per class: AP, AP50, AP75 and AR beside its counts and rates, with NaN where undefined."""
        import pandas as pd

        extra = tuple(key for row in self._classes[:1] for key in row if key not in CLASS_COLUMNS)
        table = pd.DataFrame(self._classes, columns=list(CLASS_COLUMNS + extra))
        return table.astype(dict.fromkeys(AVERAGES + RATES + extra, float))

    @property
    def slices(self) -> "pd.DataFrame":
        """With `by`: a row per slice, with its figures and counts, and intervals as `AP_low`, `AP_high` and so on."""
        import pandas as pd

        rows = [
            {key: each[key] for key in ("by", "value", "images")}
            | each["metrics"]
            | {key: each["fixed"]["micro"][key] for key in COUNTS + RATES[:3]}
            | {
                f"{name}_{end}": at
                for name, ends in each["intervals"].items()
                for end, at in zip(("low", "high"), ends or (), strict=False)
            }
            for each in self._extras.get("slices", ())
        ]
        return pd.DataFrame(rows)

    @property
    def passed(self) -> bool:
        """False if a figure fails `require`, or falls by more than `max_drop`."""
        return bool(self._extras.get("passed", True))

    @property
    def gates(self) -> list[dict[str, Any]]:
        """A verdict for each figure that was judged: its `subject`, `metric`, `value`, `passed` and a `message`."""
        return [dict(each) for each in self._extras.get("gates", ())]

    def flat(self, *, per_class: bool = False) -> dict[str, float]:
        """Return the defined figures as `{name: number}`, for loggers such as MLflow and TensorBoard.

        Args:
            per_class: Add each class's, as `class/NAME/AP`. Those of slices are always there, as `FIELD/VALUE/AP`.

        Returns:
            AP and AR, the micro counts and rates, and the macro rates as `macro_f1` and so on.
        """
        groups: list[tuple[tuple[str, ...], Mapping[str, Any]]] = [((), overall_figures(self._body()))]
        groups += [((each["by"], each["value"]), overall_figures(each)) for each in self._extras.get("slices", ())]
        groups += [(("class", row["name"]), class_figures(row)) for row in self._classes if per_class]
        return loggable({(*path, name): value for path, figures in groups for name, value in figures.items()})

    @property
    def _overview(self) -> "pd.DataFrame":
        import pandas as pd

        micro = {name: getattr(self.fixed.micro, name) for name in RATES[:3]}
        return pd.DataFrame([self.metrics | micro], dtype=float)

    def _body(self) -> Mapping[str, Any]:
        others = {name: each.to_dict() for name, each in self.other_outputs.items()}
        return {
            "eval_backend": self.eval_backend._asdict(),
            "iou_type": self.iou_type,
            "rules": self.rules,
            "max_dets": self.max_dets,
            **self._extras,
            "metrics": self.metrics,
            **({"framework_metrics": self.framework_metrics} if self.framework_metrics else {}),
            "fixed": self.fixed.to_dict(),
            "per_class": self._classes,
            **({"other_outputs": others} if others else {}),
        }

    def __repr__(self) -> str:
        averages = ", ".join(f"{name} {three_places(self.metrics[name])}" for name in ("AP", "AP50", "AP75"))
        return f"<Result {self.iou_type}: {averages}; {describe_point(self.fixed)}>"


def overall_figures(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Name every overall figure in the JSON of a result, or of a slice."""
    macro = {f"macro_{name}": value for name, value in saved["fixed"]["macro"].items()}
    return dict(saved["metrics"] | saved["fixed"]["micro"] | macro)


def class_figures(row: Mapping[str, Any]) -> dict[str, float | None]:
    return {key: row[key] for key in (*AVERAGES, *COUNTS, *RATES)}


def build_result(
    curves: CurveSource, followed: Rules, geometry: Geometry, classes: Classes, by_class: list[Counts], **more: Any
) -> Result:
    """Summarise the curves, and set each class's averages beside its counts. `more` are the other fields."""
    metrics = metrics_of(followed, geometry)
    # A class's AP is under the same cap as its AP50, even where the headline has its own.
    of_class = {
        "class AP": Readout(True, None, "all", followed.max_dets),
        "class AR": Readout(False, None, "all", followed.max_dets),
    }
    summary = summarise(curves, followed, metrics | of_class, len(classes))
    averages = zip(
        *(summary.per_class[name].tolist() for name in ("class AP", "AP50", "AP75", "class AR")), strict=True
    )
    rows = [
        {"id": class_id, "name": name}
        | {key: defined(value) for key, value in zip(AVERAGES, values, strict=True)}
        | {key: getattr(counts, key) for key in COUNTS + RATES}
        for class_id, name, values, counts in zip(classes.ids, classes.names, averages, by_class, strict=True)
    ]
    overall = {name: summary.overall[name] for name in metrics}
    return Result(metrics=overall, iou_type=geometry.name, max_dets=followed.max_dets, _classes=rows, **more)


def in_own_terms(result: Result, benchmark: Benchmark, curves: Curves) -> Result:
    """Blank what the benchmark does not compute, and add what it does under its own keys."""
    figures, standard = benchmark.summarise(curves), curves.matches.geometry.summary
    blank = {name: None for name in AVERAGES if not benchmark.computes(name)}
    rates = [name for name in RATES if name in figures.per_class]
    rows = [
        row | blank | {f"framework_{name}": value_of(figures, name, label) for name in rates}
        for label, row in enumerate(result._classes)
    ]
    metrics = {
        name: value if benchmark.computes(name) else None
        for name, value in result.metrics.items()
        if name in standard or benchmark.computes(name)
    }
    metrics |= {name: figures.overall[name] for name in benchmark.own_metrics}
    own = benchmark.own_figures(figures, curves, rows)
    return replace(result, metrics=metrics, framework_metrics=own, _classes=rows)


def comparable_by(rules: Rules, geometry: Geometry, gt: GroundTruth | None) -> dict[str, Any]:
    """Return the keys of the JSON that say, beside the options, which other results this one can be set against."""
    caps = {"max_dets_per_image": rules.max_dets_per_image, "max_dets_per_class": rules.max_dets_per_class}
    return {
        **{name: cap for name, cap in caps.items() if cap},
        "iou_thresholds": [round(threshold, 6) for threshold in rules.iou_thresholds],
        "sigmas": None if geometry.sigmas is None else [round(float(sigma), 9) for sigma in geometry.sigmas],
        "ground_truth_hash": None if gt is None else fingerprint(gt, geometry),
    }


def scored_as(result: Result) -> str:
    """Name the rules, and any conditions."""
    where = result._extras.get("where")
    return f"{result.rules} rules, where {' and '.join(where)}" if where else f"{result.rules} rules"


def describe_thresholds(point: OperatingPoint) -> str:
    score = "each class's threshold" if isinstance(point.score_threshold, dict) else repr(point.score_threshold)
    return f"score >= {score}, IoU >= {point.iou_threshold:g}"


def describe_point(point: OperatingPoint) -> str:
    micro = point.micro
    return (
        f"micro F1 {three_places(micro.f1)} ({describe_thresholds(point)}; TP {micro.tp}, FP {micro.fp}, FN {micro.fn})"
    )
