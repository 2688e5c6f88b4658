"""The task: each sequence is read, checked and counted by itself, and the counts are added up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from cocobridge._core.advice import either, flag
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import NOTHING, Classes
from cocobridge._core.declaration import option
from cocobridge._core.errors import InputError, OptionError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.metric import MetricSet
from cocobridge._core.options import BoxFormat, CommonOptions, PathLike, is_path
from cocobridge._core.tables import Table, pick, stack
from cocobridge._core.task import is_evaluator
from cocobridge._io.files.folders import descend
from cocobridge._io.files.image_files import image_size
from cocobridge._io.mapping.classes import DROPPED, UNKNOWN, ClassIndex, fully_folded
from cocobridge._io.raw import Keys
from cocobridge._io.samples.live_tracks import is_frame, list_videos
from cocobridge._io.samples.pairing import Dataset, Pair
from cocobridge._io.samples.tracks import UNIT, Tracks, Video, frame_photos
from cocobridge._tasks.common.base import SampleTask
from cocobridge._tasks.common.batches import ScoredSamples
from cocobridge._tasks.common.scorer import Totals
from cocobridge._tasks.common.scoring import PairedSamples
from cocobridge._tasks.common.state import SampleResult, Tally, digest
from cocobridge._tasks.track import checks, rules
from cocobridge._tasks.track.batches import TrackBatches
from cocobridge._tasks.track.metrics import METRICS, THRESHOLDS, by_threshold, count, metrics_of, over_classes
from cocobridge._tasks.track.rules import KITTI_NEIGHBOURS, OF_MOT_CHALLENGE, TrackRules

_COMPARED = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW")


@dataclass(frozen=True, kw_only=True)
class TrackOptions(CommonOptions):
    names: PathLike | Sequence[str] | Mapping[int, str] | None = option(  # noqa: RUF009
        "the name of each of the tracker's class numbers: a text file with one name per line, a data.yaml, or a JSON "
        "file with id2label",
        "model",
        metavar="FILE",
    )
    class_map: str | Mapping[Any, Any] | None = option(
        "rename predicted classes, as in 'person=pedestrian,2=car'; 'bird=' drops that class, and '*=' drops every "
        "class that is not listed",
        "model",
        metavar="OLD=NEW,...",
    )
    box_format: BoxFormat | None = option("the layout of the predicted boxes", "predictions", choices=BoxFormat)  # noqa: RUF009


class FrameBoxes(NamedTuple):
    """The boxes to draw on one frame, in pixels."""

    true_xyxy: Floats
    true_ids: Ints
    predicted_xyxy: Floats
    predicted_ids: Ints
    photo: Path | None


class _Sides(NamedTuple):
    truth: Tracks
    found: Tracks
    length: int | None
    findings: list[Finding]


class _Counted(NamedTuple):
    """What is kept of one sequence."""

    sums: Floats
    """A row for each class."""
    switches: Table
    findings: list[Finding]


class Track(SampleTask[TrackRules]):
    name, title, unit, Options = "track", "tracking", UNIT, TrackOptions
    options: TrackOptions
    presets: ClassVar = rules.PRESETS
    causes: ClassVar = rules.CAUSES
    metrics = METRICS
    headline = per_class_metric = per_unit_metric = "HOTA"
    reported_as: ClassVar = {each.name: each.name for each in METRICS} | {f"CLR_{n}": n for n in ("TP", "FP", "FN")}
    threaded = False

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.model_names, self.classes = self.classes, {}
        self._has_chosen = False

    def metric_set(self) -> MetricSet:
        """Return the metrics. py-motmetrics has no HOTA, and for its MOTP lower is better."""
        own = replace(super().metric_set(), compared=_COMPARED, previewed="switches")
        if self.rules.hota:
            return own
        declared = tuple(each._replace(higher_is_better=False) if each.name == "MOTP" else each for each in METRICS)
        return replace(own, declared=declared, main=("MOTA",), compared=_COMPARED[3:], per_unit_metric="MOTA")

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"distractors": list(self.rules.distractors)}

    def read(self, truth: Any, predictions: Any) -> PairedSamples | ScoredSamples:
        return super().read(_read_if_live(truth, "truth"), _read_if_live(predictions, "predictions"))

    def shared_truth(self, truth: Any) -> Any:
        return _read_if_live(truth, "truth")

    def batches(self, truth: Any) -> TrackBatches:
        return TrackBatches(self.changed({}), truth)

    def pair_runs(self, truth: Any, runs: Sequence[Any], tasks: Sequence[Any]) -> NoReturn:
        """Unlike a map of labels, a tracker's output has scores, so it cannot stand in for the ground truth."""
        command = either(flags="compare GT OLD NEW --task track", keywords="compare(gt, [old, new], task='track')")
        raise OptionError(
            f"drift does not compare track ids. To compare only the boxes in MOT files, leave out {flag('task')}. To "
            f"compare two trackers, score both on the ground truth: {command}."
        )

    def holds_several(self, predictions: Any) -> bool:
        """Say whether these are several runs. A dict of files is one run, and a dict of such dicts is several."""
        if isinstance(predictions, list | tuple) and predictions and is_path(predictions[0]):
            return True
        first = next(iter(predictions.values()), None) if isinstance(predictions, Mapping) else None
        if isinstance(first, Mapping) and not is_frame(first):
            return not is_frame(next(iter(first.values()), None))
        return super().holds_several(predictions)

    def read_truth(self, given: Any) -> Dataset:
        truth = list_videos(given, "truth", self.options.split)
        found = self.choose_rules(truth)
        if self.rules.is_kitti != any(video.is_kitti for video in truth.items):
            problem = "is not in KITTI's layout" if self.rules.is_kitti else "is in KITTI's layout"
            raise OptionError(
                f"{truth.source} {problem}, so the rules {self.preset!r} do not apply to it. Leave them out.",
                fix={"rules": None},
            )
        self.classes = dict(enumerate(KITTI_NEIGHBOURS)) if self.rules.is_kitti else {}
        return truth._replace(findings=found)

    def choose_rules(self, truth: Dataset) -> list[Finding]:
        if "rules" in self.stated or not (default := rules.default_rules(truth)):
            return []
        name, evidence = default
        if self._has_chosen and name != self.preset:
            raise InputError(
                f"Some batches need the rules {self.preset!r}, and others need {name!r}. Choose the rules with "
                f"{flag('rules', 'NAME')}."
            )
        self.preset, self.rules, self._has_chosen = name, self.presets[name], True
        message = f"{truth.source} {evidence}, so it is scored by the rules {name!r}."
        return [Finding("tracking-rules", f"{message} To use other rules, pass {flag('rules', 'NAME')}.")]

    def read_predictions(self, given: Any, truth: Dataset) -> Dataset:
        found = list_videos(given, "predictions")
        if len(truth.items) == len(found.items) == 1 and is_path(given) and not _named_by_benchmark(truth, found):
            return found._replace(names=None)
        return found

    def process(self, pair: Pair) -> SampleResult:
        truth, found, length, findings = self._sides(pair)
        if self.rules.is_kitti:
            by_class = {name: found.take(found.are_named(name)) for name in KITTI_NEIGHBOURS}
            for own in by_class.values():
                checks.refuse_repeated_ids(own)
            classes = [rules.scored_in_kitti(truth, own, name, self.rules) for name, own in by_class.items()]
        else:
            checks.refuse_repeated_ids(found)
            classes = [rules.scored_in_mot(truth, found, self.rules)]
        sums, switches = zip(*(count(each, self.rules) for each in classes), strict=True)
        rows = [metrics_of(each, self.rules, is_one_sequence=True) for each in sums]
        metrics, outcomes = over_classes(rows), None
        findings += checks.check_matches(pair.place, truth, found, metrics)
        findings += checks.check_frames(pair.place, classes, found.length, length, metrics["TP"])
        if self.rules.is_kitti:
            names = [name for name, each in zip(KITTI_NEIGHBOURS, switches, strict=True) for _ in each["frame"]]
            switches = ({"class": pick(names), **stack(switches)},)
            outcomes = _outcomes(rows)
        columns = (truth.frames, truth.ids, truth.boxes, truth.scores, truth.classes, truth.hidden)
        hashed = digest(*(np.asarray(each, "<f8") for each in columns if each is not None))
        return SampleResult(hashed, metrics, outcomes, evidence=_Counted(np.array(sums), switches[0], findings))

    def _sides(self, pair: Pair) -> _Sides:
        """Read both sides into the benchmark's frames and pixels, with the predictions that are to be scored."""
        video: Video = pair.truth
        truth, found = video.read(), pair.prediction.read()
        length, findings = video.length or truth.length, []
        truth, found = (checks.in_frames_of(video, each, length) for each in (truth, found))
        checks.refuse_invalid_truth(video, truth, self.rules)
        checks.refuse_detections(pair.prediction, found)
        if untracked := int(np.sum(found.ids < 0)):
            message = f"Predicted boxes without a track id are left out: {untracked:,} in {pair.place}."
            findings.append(Finding("untracked-boxes", message))
        found = replace(found.take(found.ids >= 0), box_format=self.options.box_format or found.box_format)
        if found.relative:
            found = replace(found, boxes=found.boxes * np.tile(self._frame_size(pair), 2), relative=False)
        found, on_classes = self._of_scored_classes(pair, truth, found)
        return _Sides(truth, found, length, findings + on_classes)

    def _renamed(self, found: Tracks, *, is_kitti_file: bool) -> Tracks:
        """Apply the class map, and give the classes the names that they are scored under."""
        if found.classes is None:
            return found
        targets = [str(new) for new in self.class_map.values() if new not in (None, "")]
        scored = tuple(dict.fromkeys((*KITTI_NEIGHBOURS, "person") if self.rules.is_kitti else targets))
        class_map = {old: None if new is None else str(new) for old, new in self.class_map.items()}
        index = ClassIndex(Classes(scored, scored, tuple(range(len(scored)))), class_map)
        names, dropped = {}, []
        for number in _classes_in(found):
            name = found.names.get(number) or (self.model_names or {}).get(number)
            if self.rules.is_kitti:
                label = index.find(number, "ids", name or str(number)).label
            else:  # The ground truth names no classes, so `*` stands for all that the map does not mention.
                label = index.renamed.get(number, name, "*", otherwise=UNKNOWN)
            if label == DROPPED:
                dropped.append(number)
            elif name := name if label == UNKNOWN else scored[label]:
                # In KITTI's own files, "person" means a sitting person.
                is_pedestrian = self.rules.is_kitti and not is_kitti_file and name == "person"
                names[number] = "pedestrian" if is_pedestrian else name
        return replace(found.take(~np.isin(found.classes, dropped)) if dropped else found, names=names)

    def _of_scored_classes(self, pair: Pair, truth: Tracks, found: Tracks) -> tuple[Tracks, list[Finding]]:
        found = self._renamed(found, is_kitti_file=pair.prediction.is_kitti)
        numbers = _classes_in(found)
        if self.rules.is_kitti:
            if len(found.ids) and not (numbers and found.names.keys() >= {*numbers}):
                raise InputError(
                    f"KITTI scores cars and pedestrians separately, but {pair.prediction.source} does not name its "
                    f"classes. Give each box a class, and name the class numbers with {flag('names', 'FILE')} or "
                    f"{flag(class_map='0=pedestrian,2=car,*=')}."
                )
            return found, []
        true = () if truth.classes is None else truth.classes[rules.are_scored_in_mot(truth, self.rules)]
        if len(true) and np.ptp(true):
            message = f"The ground truth of {pair.place} has several classes, which are scored as one."
            return found, [Finding("classes-together", message)]
        called = list(dict.fromkeys(found.names.get(number, str(number)) for number in numbers))
        people = found.are_named("pedestrian", "person")
        if len({*map(fully_folded, called)}) < 2 or people.all():
            return found, []
        if people.any() and OF_MOT_CHALLENGE.match(pair.name or ""):
            message = (
                f"MOTChallenge labels only pedestrians, so the predicted boxes of other classes in {pair.place} are "
                "left out."
            )
            return found.take(people), [Finding("people-only", message)]
        example = flag(class_map=f"{called[0]}=pedestrian,*=")
        message = (
            f"The predictions for {pair.place} have the classes {first_few(called)}, but the ground "
            "truth has only one class, so the others would count as false positives. Name the class to score, as in "
            f"{example}."
        )
        return found, [Finding("several-classes", message, {"class_map": ...})]

    def _frame_size(self, pair: Pair) -> tuple[int, int]:
        photo = None if pair.truth.size else next(iter(self.photos_of(pair).values()), None)
        if not (size := pair.truth.size or (photo and image_size(photo))):
            raise InputError(
                f"The boxes of {pair.prediction.source} are fractions of the frame, whose size is unknown. Add imWidth "
                f"and imHeight to the sequence's seqinfo.ini, or pass {flag('image_dir', 'DIR')}.",
                fix={"image_dir": ...},
            )
        return size[0], size[1]

    def photos_of(self, pair: Pair) -> dict[int, Path]:
        if self.options.image_dir is None:
            return frame_photos(pair.truth.photos)
        return frame_photos(descend(descend(Path(self.options.image_dir), pair.name or ""), "img1"))

    def boxes_in(self, pair: Pair, frame: int) -> FrameBoxes:
        """Return the boxes of one frame of a sequence with their ids, and its photo if there is one.

        `pair` is one of `run.paired.by_name()`, and `frame` is numbered as in the table of switches. True boxes that
        are never scored, such as distractors, are left out. The last sequences are kept, so further frames are cheap.
        """
        truth, found, photos = _to_draw(self, pair)
        truth, found = (each.take(np.arange(*each.frames.searchsorted([frame, frame + 1]))) for each in (truth, found))
        return FrameBoxes(truth.corners(), truth.ids, found.corners(), found.ids, photos.get(frame))

    def tally(self, images: Sequence[SampleResult]) -> Tally:
        return replace(super().tally(images), columns={"sums": np.array([each.evidence.sums for each in images])})

    def totals(self, tally: Tally, weights: Floats) -> Totals:
        classes = [metrics_of(row, self.rules) for row in np.tensordot(weights, tally.columns["sums"], 1)]
        return Totals(over_classes(classes), _as_table(classes) if self.rules.is_kitti else None)

    def further_tables(self, scored: Sequence[SampleResult]) -> dict[str, Table]:
        names = [str(row) if each.name is None else each.name for row, each in enumerate(scored)]
        sums, switches = np.array([each.evidence.sums for each in scored]), [each.evidence.switches for each in scored]
        of_switches = pick([name for name, each in zip(names, switches, strict=True) for _ in each["frame"]])
        tables = {"switches": {UNIT: of_switches, **stack(switches)}}
        if self.rules.hota:
            curves = [{"threshold": THRESHOLDS.round(2), **by_threshold(row)} for row in sums.sum(axis=0)]
            tables["per_threshold"] = stack(curves)
        if self.rules.is_kitti:
            classes = pick(list(KITTI_NEIGHBOURS))
            rows = [metrics_of(row, self.rules, is_one_sequence=True) for each in sums for row in each]
            keys = {UNIT: pick(names).repeat(len(classes)), "class": np.tile(classes, len(names))}
            tables["per_threshold"] = {"class": classes.repeat(len(THRESHOLDS))} | tables["per_threshold"]
            tables["per_sequence_and_class"] = keys | _as_table(rows)
            tables["pooled"] = _as_table([metrics_of(sums.sum(axis=(0, 1)), self.rules)])
        return tables

    def check_run(self, tally: Tally, images: Sequence[SampleResult]) -> Iterator[Finding]:
        found: list[Finding] = [each for image in images for each in image.evidence.findings]
        for code in dict.fromkeys(each.code for each in found):
            first, *others = (each for each in found if each.code == code)
            more = f" The same holds for {counted(len(others), 'further sequence')}." if others else ""
            yield replace(first, text=first.text + more)
        hits, false, missed = (tally.per_image[key].sum() for key in ("TP", "FP", "FN"))
        if not hits + missed:
            yield Finding("no-objects", f"The ground truth has no box that is scored under the rules {self.preset!r}.")
        elif not hits + false:
            yield Finding("no-predictions", "There is no predicted box to score, so everything counts as missed.")

    def beats_chance(self, tally: Tally, images: Sequence[SampleResult]) -> bool:
        """Always return False, because a run with good metrics can still be incomplete and must then stop."""
        return False


def _read_if_live(given: Any, role: str) -> Any:
    """Read live output immediately. A list of Ultralytics' results would keep every frame of the video in memory."""
    return given if given is None or is_path(given) or is_evaluator(given) else list_videos(given, role)


@lru_cache(maxsize=2)
def _to_draw(task: Track, pair: Pair) -> tuple[Tracks, Tracks, dict[int, Path]]:
    truth, found, *_ = task._sides(pair)
    if task.rules.is_kitti:
        truth, found = (each.take(each.are_named(*KITTI_NEIGHBOURS)) for each in (truth, found))
    else:
        truth = truth.take(rules.are_scored_in_mot(truth, task.rules))
    return truth, found, task.photos_of(pair)


def _named_by_benchmark(*sides: Dataset) -> bool:
    """Say whether both sides have a benchmark's sequence names, in which case the names have to match."""
    names = [name for side in sides for name in side.names or [""]]
    return all(OF_MOT_CHALLENGE.match(name) or (name.isdecimal() and len(name) == 4) for name in names)


def _classes_in(tracks: Tracks) -> list[int]:
    """List the class numbers that occur, without the -1 that MOT files use for no class."""
    numbers = () if tracks.classes is None else map(int, Keys.of(tracks.classes).values)
    return [number for number in numbers if number >= 0 or number in tracks.names]


def _outcomes(classes: Sequence[Mapping[str, float]]) -> Ints:
    rows = [[(n, n, own["TP"]), (n, NOTHING, own["FN"]), (NOTHING, n, own["FP"])] for n, own in enumerate(classes)]
    table = np.array(rows, dtype=np.int64).reshape(-1, 3)
    return table[table[:, 2] > 0]


def _as_table(rows: Sequence[Mapping[str, float]]) -> Table:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
