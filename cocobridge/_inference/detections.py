"""Boxes, masks, keypoints and rotated boxes: save them as one run, and score each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from cocobridge._core.advice import as_arguments, flag
from cocobridge._core.arrays import Bools
from cocobridge._core.errors import InputError, OptionError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import SHAPES, InputOptions, IouType
from cocobridge._core.result import Result
from cocobridge._engine.operating_point import thresholds_by_label
from cocobridge._inference.adapters.base import Adapter
from cocobridge._inference.classes import ModelClasses
from cocobridge._inference.data_sets import all_pictures, annotations, with_coco_file
from cocobridge._inference.found import Found, as_predictions, found_in
from cocobridge._inference.job import Journal, Validation, Work
from cocobridge._inference.options import OUTPUTS
from cocobridge._inference.parts import Part
from cocobridge._inference.pictures import Picture
from cocobridge._io.detections import resolve
from cocobridge._io.ground_truth import read_ground_truth
from cocobridge._io.mapping.classes import ClassIndex
from cocobridge._io.raw import Predictions
from cocobridge._runs import saving
from cocobridge._runs.paths import sidecar_path
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.task import Detection

INPUT_OPTIONS = tuple(name for name, each in InputOptions.declared().items() if each.is_for("val"))
GROUPS = {"bbox": "box_metrics", "segm": "mask_metrics", "keypoints": "keypoint_metrics", "obb": "obb_metrics"}


class DetectionWork(Work):
    suffix = ".json"

    def __init__(self, adapter: Adapter, name: str, data: Any, task: Detection) -> None:
        """Set up the run. The default IoU type is that of the task that was asked for, or the model's first output."""
        data, options = with_coco_file(data, task.given)
        self.adapter, self.name, self.given = adapter, name, data
        asked = adapter.options.task
        iou_type = task.options.iou_type or (OUTPUTS[asked][-1] if asked else adapter.outputs[0])
        self.task = Detection({**options, "iou_type": iou_type})
        self.scoring, self.reading = self.task.scoring, self.task.reading
        if adapter.knows_task and SHAPES[iou_type] not in ("boxes", *(SHAPES[each] for each in adapter.outputs)):
            raise OptionError(f"The model predicts no {SHAPES[iou_type]}. Leave out {flag('iou_type')}.")
        self.data = annotations(data, self.reading)
        self.gt = gt = read_ground_truth(self.data, self.reading)
        thresholds_by_label(self.scoring.score_threshold, self.scoring.choices.merged(gt, None)[0].classes)
        index, labelled = ClassIndex(gt.classes, self.reading.class_map), np.unique(gt.label[~gt.crowd]).tolist()
        classes = ModelClasses(adapter, index, self.task.given, labelled)
        self.findings, self.identity = classes.check(), adapter.names

        def without_predictions() -> Evaluation:
            nothing = replace(as_predictions({}, gt.images, name, adapter), names=None)
            return self.task.changed({"where": None}).read(gt, nothing).score()

        self.part = Part.of(len(gt.images), self.reading.where, adapter.options.limit, without_predictions)
        self.shown = shown = gt if self.part.is_whole else gt.on_images(self.part.chosen)
        paths, sizes = all_pictures(self.data, shown, self.reading), shown.images.sizes_wh.astype(int).tolist()
        unknown = gt.images.in_fractions
        self.pictures = [Picture(p, (0, 0) if unknown else tuple(size)) for p, size in zip(paths, sizes, strict=True)]
        self._checked: set[int | str] = set()
        self._layout = ""

    def prepare(self, output: Path, inputs: list[Any], about: dict[str, Any]) -> None:
        point = {name: getattr(self.scoring, name) for name in ("iou_type", "score_threshold", "iou_threshold")}
        origin = {"score_threshold_origin": "given" if "score_threshold" in self.task.given else "default"}
        about = about | {"meta": {**point, **origin, **about["meta"]}}
        self.destination = saving.prepare(output, self.data, self.gt, self.reading, inputs=inputs, **about)

    def record(self, image: int, output: Any, partial: Path | None) -> Found:
        found = found_in(output, self.adapter)
        if found.scores:
            self._layout = self._layout or found.layout
            if found.layout != self._layout:
                raise InputError(f"its output has {found.layout}, but an earlier image had {self._layout}.")
        return found

    def check(self, image: int, record: Found) -> None:
        if not self._checked.issuperset(record.labels):
            resolve(as_predictions({image: record}, self.shown.images, self.name, self.adapter), self.gt, self.reading)
            self._checked.update(record.labels)

    def keep(self, journal: Journal) -> str:
        partial, covered = journal.path.with_suffix(".json"), np.zeros(len(self.gt.images), dtype=bool)
        covered[np.flatnonzero(self.part.chosen)[list(journal.finished)]] = True
        self._save(partial, self._predictions(journal), covered)
        return f"Their results so far are in {partial}."

    def finish(self, journal: Journal) -> Validation:
        raw, path = self._predictions(journal), self.destination.path
        settings = self._save(path, raw, self.part.chosen)
        partial = journal.path.with_suffix(".json")
        for leftover in (partial, sidecar_path(partial)):
            leftover.unlink(missing_ok=True)
        try:
            run = self._score(self.task, self.gt, raw)
        except InputError as error:
            again = as_arguments({"output": str(path)})
            how = f"Repeat the command with those options and {again}, and the model will not have to run again."
            if not error.fix.keys() <= {*INPUT_OPTIONS, "rules"}:
                how = "Those are options of `cocobridge evaluate`, which scores the saved predictions."
            raise error._within(f"The predictions are saved in {path}", how) from error
        outputs = self._outputs(raw)
        others, found = self._score_others(outputs, raw)
        results = {each.iou_type: each for each in (run.result, *others)}
        main = results.get(outputs[-1], run.result)
        told = {warning.code for warning in run.result._findings}
        further = {warning.code: warning for each in others for warning in each._findings if warning.code not in told}
        for warning in (*run.result._findings, *further.values()):
            found.append(warning.advising(INPUT_OPTIONS, "evaluate, which scores the saved results"))
        extras = {
            "task": next(task for task, its in OUTPUTS.items() if its[-1] == outputs[-1]),
            "settings": settings,
            **{GROUPS[name]: each.metrics | _short_keys(each) for name, each in results.items() if name in GROUPS},
        }
        result = replace(
            run.result._with(extras),
            metrics=run.result.metrics | _short_keys(main),
            _findings=(*self.adapter.options.findings(), *self._capped(), *found),
        )
        return Validation(**vars(result), output=path, sidecar=sidecar_path(path), results=results, _evaluation=run)  # type: ignore[arg-type]

    def _score(self, task: Detection, truth: Any, raw: Predictions) -> Evaluation:
        return self.part.narrow(task.changed(self.part.options).read(truth, raw).score())

    def _outputs(self, raw: Predictions) -> tuple[IouType, ...]:
        if self.adapter.knows_task:
            return self.adapter.outputs
        if self.adapter.options.task:
            return OUTPUTS[self.adapter.options.task]
        if raw.boxes is not None and raw.boxes.shape[1] > 4:
            return ("obb",)
        shapes: dict[IouType, Any] = {"bbox": raw.boxes, "segm": raw.segmentations, "keypoints": raw.keypoints}
        return tuple(name for name, column in shapes.items() if column is not None)

    def _score_others(self, outputs: Sequence[IouType], raw: Predictions) -> tuple[list[Result], list[Finding]]:
        """Score the model's other outputs, with a warning for each that the ground truth has no labels for."""
        results, found = [], []
        for iou_type in (each for each in outputs if each != self.scoring.geometry_name):
            try:
                task = self.task.changed({"iou_type": iou_type})
                results.append(self._score(task, annotations(self.given, task.reading), raw).result)
            except InputError as error:
                message = f"The model's {SHAPES[iou_type]} are saved, but not scored. {error._text}"
                advice = f"To predict only boxes, pass {flag(task='detect')}."
                found.append(Finding("output-unscored", f"{message} {advice}", {"task": "detect"}))
        return results, found

    def _capped(self) -> list[Finding]:
        cap = self.adapter.max_det
        if not (crowded := np.count_nonzero(np.bincount(self.shown.image[~self.shown.crowd]) > cap)):
            return []
        message = (
            f"The model gives at most {cap} detections per image, but {counted(int(crowded), 'image')} had more "
            f"objects than that, which limits recall. Raise {flag('max_det')} if the model can give more."
        )
        return [Finding("max-det-too-low", message)]

    def _predictions(self, journal: Journal) -> Predictions:
        decode = msgspec.json.Decoder(Found).decode
        finished = {image: decode(record) for image, record in journal.finished.items()}
        return as_predictions(finished, self.shown.images, self.name, self.adapter)

    def _save(self, path: Path, raw: Predictions, covered: Bools) -> dict[str, Any]:
        gt, detections = self.gt, resolve(raw, self.gt, replace(self.reading, iou_type=None))
        if not covered.all():
            gt, detections = gt.on_images(covered), detections.on_images(covered)
        adapter = self.adapter
        to = replace(self.destination, path=path, stated=adapter.settings() | self.destination.stated)
        likely = {"framework": adapter.name, "architecture": self.name}
        return saving.save_run(to, gt, detections, self.name, likely, adapter.packages)


def _short_keys(result: Result) -> dict[str, float | None]:
    """Return the four metrics that `libreyolo val` prints, where the rules are those of its keys."""
    if result.rules.partition("@")[0].lower() != "libreyolo":
        return {}
    metrics = result.metrics
    recall = next((metrics[name] for name in ("AR100", "AR") if name in metrics), None)
    usual = {"mAP50": metrics["AP50"], "mAP50_95": metrics["AP"], "precision": metrics["AP"], "recall": recall}
    own = {key.partition("(")[0]: value for key, value in (result.framework_metrics or {}).items()}
    return {key: own.get(f"metrics/{key.replace('_', '-')}", value) for key, value in usual.items()}
