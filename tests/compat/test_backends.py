"""Another library as the back end gives `evaluate`'s own numbers."""

from dataclasses import replace

import pytest

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._engine.rules import ANY_SIZE, COCO_SIZES
from cocobridge._tasks.detection.compat.backends import score_with
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load
from tests.compat.test_batches import DENSE, DENSE_RESULTS
from tests.compat.test_faults import REPEAT, SETS, ZERO, with_fault
from tests.scenes import reference
from tests.support import dataset, det, obj

pytestmark = [
    pytest.mark.parametrize("backend", ["pycocotools", "faster-coco-eval"]),
    pytest.mark.filterwarnings("ignore::cocobridge.InputWarning"),
]


@pytest.mark.parametrize("code", [ZERO, REPEAT])
def test_ids_mean_nothing(backend, code):
    metrics = cb.evaluate(with_fault(code, "bbox"), SETS["bbox"][1], backend=backend).metrics
    stats = [-1 if value is None else value for value in metrics.values()]
    assert stats == pytest.approx(reference(*SETS["bbox"]).stats.tolist(), abs=1e-12)


def test_dense_scenes_without_a_cap(backend):
    metrics = cb.evaluate(DENSE, DENSE_RESULTS, max_dets=float("inf"), backend=backend).metrics
    theirs = reference(DENSE, DENSE_RESULTS, maxDets=[1, 100, 1000])
    assert [metrics[name] for name in ("AP", "AR100", "ARs")] == pytest.approx(theirs.stats[[1, 7, 9]], abs=1e-12)


@pytest.mark.parametrize("sizes", [COCO_SIZES[:1], (ANY_SIZE,)])
@pytest.mark.parametrize("iou_type", SETS)
def test_no_cap_and_only_one_size_range(backend, iou_type, sizes):
    gt, results = SETS[iou_type]
    gt = gt | {"categories": [{"id": 0, "name": "absent"}, *gt["categories"]]}
    run = load(gt, results, InputOptions(iou_type=iou_type), Scoring(iou_type))
    vars(run)["rules"] = replace(run.rules, max_dets=None, size_ranges=sizes)
    result = score_with(backend, run)
    assert result.metrics["AP"] == pytest.approx(reference(gt, results, iou_type).stats[0], abs=1e-12)
    assert result.metrics["APl"] is None
    assert result.metrics == pytest.approx(run.result.metrics, abs=1e-12)
    assert result.per_class["AP"].tolist() == pytest.approx(run.result.per_class["AP"].tolist(), abs=1e-12, nan_ok=True)


@pytest.mark.parametrize("iou_type", SETS)
def test_ignored_objects(backend, iou_type):
    gt, results = SETS[iou_type]
    marked = gt | {"annotations": [each | {"ignore": each["id"] % 3 == 0} for each in gt["annotations"]]}
    native, other = (
        cb.evaluate(marked, results, iou_type=iou_type, use_ignore=True, backend=name) for name in ("native", backend)
    )
    assert other.metrics == pytest.approx(native.metrics, abs=1e-12)
    assert other.metrics["AP"] != pytest.approx(reference(gt, results, iou_type).stats[0])


def test_a_difficult_object_is_no_crowd(backend):
    """Both detections on it are ignored, and the small one inside it is false: precision is 1/2 at full recall."""
    gt = dataset([obj([0, 0, 90, 90], difficult=1), obj([200, 0, 40, 40])])
    boxes = [[0, 0, 90, 90], [0, 0, 90, 90], [9, 9, 9, 9], [200, 0, 40, 40]]
    results = [det(box, 0.9 - place / 10) for place, box in enumerate(boxes)]
    assert cb.evaluate(gt, results, backend=backend).metrics["AP"] == pytest.approx(0.5)
