"""One run of detection before it is scored, with the masks and keypoints that it has beside its boxes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.options import SHAPES, IouType
from cocobridge._core.result import Result
from cocobridge._core.task import Coverage, Run, Samples
from cocobridge._io.detections import large_shards
from cocobridge._io.ground_truth import TruthSource
from cocobridge._io.mapping.choice import map_predictions
from cocobridge._tasks.detection.checks.coverage import likelier_partial
from cocobridge._tasks.detection.checks.sidecars import Recorded
from cocobridge._tasks.detection.defaults import choose_rules, with_own_names
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.given import Given
from cocobridge._tasks.detection.loading import load_given, on_scored_images, recorded_for


@dataclass(frozen=True)
class DetectionSamples(Samples):
    """The inputs of one run, which are read when it is scored."""

    given: Given
    backend: Callable[[Evaluation], Result] | None = None
    """Another library, to compute AP and AR."""
    classes_are_open: bool = False

    @property
    def ground_truth(self) -> TruthSource:
        """For the readers, where an `Evaluator` stands for the ground truth."""
        truth: TruthSource = self.given.ground_truth
        return truth

    def score(self, name: str = "", notes: Sequence[Finding] = (), *, result_only: bool = False) -> Evaluation:
        run = (load_for_result if result_only and self.backend is None else load_given)(self.given)
        if not (name or notes or self.classes_are_open):
            return run
        findings = (*notes, *run.input_findings)
        return replace(run, name=name, input_findings=findings, classes_are_open=self.classes_are_open)

    def coverage(self) -> Coverage:
        """Images are named by their index in the ground truth."""
        given, (gt, raw) = self.given, self.given.read()
        scoring = choose_rules(gt, given.options, given.scoring)[0]
        scored = scoring.benchmark.with_own_classes(gt)
        raw = with_own_names(on_scored_images(raw, gt, given.options, scoring), scored, given.options, scoring)
        images = map_predictions(raw, scored, given.options).images
        seen = np.bincount(images, minlength=len(gt.images)) > 0
        counts = np.bincount(images[raw.images.index], minlength=len(gt.images))
        lists_all = raw.lists_every_image or bool((counts[seen] == 0).any())
        if isinstance(recorded := recorded_for(given.predictions, gt), Recorded) and recorded.image_ids is not None:
            seen, lists_all = recorded.covered(gt, seen), True

        def is_partial(anywhere: AbstractSet[int]) -> bool:
            marked = self._marked(anywhere)
            return lists_all or likelier_partial(gt.on_images(marked), seen[marked], counts[marked])

        return Coverage(set(np.flatnonzero(seen).tolist()), len(seen), is_partial)

    def only(self, units: AbstractSet[int]) -> "DetectionSamples":
        return replace(self, given=self.given._replace(images=self._marked(units)))

    def full_result(self, run: Run, required: Collection[str] | None = ()) -> Result:
        """Also score the masks and keypoints, because a gate on the boxes alone would not notice if they broke."""
        assert isinstance(run, Evaluation)
        result, scored, found = self.backend(run) if self.backend else run.result, {}, []
        for iou_type in self._other_outputs(run):
            try:
                scored[iou_type] = load_for_result(self.given.changed({"iou_type": iou_type})).result
            except InputError as error:
                if required is None or iou_type in required:
                    context = f"{flag('max_drop')} checks the {SHAPES[iou_type]} too"
                    raise error._within(context, f"To check only the boxes, pass {flag(iou_type='bbox')}.") from error
                message = (
                    f"The run also has {SHAPES[iou_type]}, but they could not be scored, so no gate can check them. To "
                    f"score only the boxes, pass {flag(iou_type='bbox')}. The cause: {error._text}"
                )
                found.append(Finding("output-unscored", message, error.fix))
        return replace(result, other_outputs=scored, _findings=(*result._findings, *found))

    def _other_outputs(self, run: Evaluation) -> Iterator[IouType]:
        """Name the outputs that the ground truth has labels for, unless the caller chose one IoU type."""
        for iou_type in run.other_outputs if self.given.scoring.iou_type is None else ():
            if iou_type in run.benchmark.iou_types and self._is_labelled(iou_type):
                yield iou_type

    def _is_labelled(self, iou_type: IouType) -> bool:
        try:
            gt = self.ground_truth.read(iou_type)
        except InputError:
            return False
        return (gt.masks if SHAPES[iou_type] == "masks" else gt.keypoints) is not None

    def _marked(self, images: AbstractSet[int]) -> Bools:
        count = len(self.ground_truth.read(self.given.options.iou_type).images)
        return np.bincount(np.fromiter(images, np.int64), minlength=count) > 0


def load_for_result(given: Given) -> Evaluation:
    """Load a run that is needed only for its result. Very large shards are then never all in memory at once."""
    options = given.options
    narrowing = (options.where, options.attributes, options.image_list, options.image_labels)
    plain = all(each is None for each in narrowing) and options.images != "predicted"
    if plain and not given.scoring.benchmark.has_own_keys and (shards := large_shards(given.predictions, options)):
        from cocobridge._tasks.detection.large.scoring import load_large

        if run := load_large(given, shards):
            return run
    return load_given(given)
