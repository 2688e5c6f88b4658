"""Detection in shards gives what it gives whole, which other tests hold to pycocotools and the frameworks."""

import pickle

import numpy as np
import pytest

from cocobridge._benchmarks import NAMES, benchmark_named
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.loading import load
from cocobridge._detection.task import DetectionTask
from cocobridge._model.options import InputOptions
from tests.support import FIXTURES, read_json

BOXES = [name for name in NAMES if "bbox" in benchmark_named(name).iou_types]


@pytest.mark.parametrize(("rules", "iou_type"), [*((name, "bbox") for name in BOXES), ("coco", "segm")])
def test_any_sharding_gives_identical_figures_ties_included(rules, iou_type):
    random = np.random.default_rng(0)
    found = [each | {"score": round(each["score"], 1)} for each in read_json(FIXTURES / f"shapes/{iou_type}.json")]
    random.shuffle(found)
    scoring = Scoring(iou_type, iou_threshold=0.3, max_dets=2, rules=rules)
    run = load(FIXTURES / "shapes/gt.json", found, InputOptions(iou_type=iou_type), scoring)
    for count in (1, 3, 50):
        task, shards = pickle.loads(
            pickle.dumps(DetectionTask.split(run, random.integers(count, size=len(run.gt.images))))
        )
        assert task.finish(task.merge(list(map(task.process, shards)))).to_dict() == run.result.to_dict()
    first, *rest = (pickle.loads(pickle.dumps(task.process(shard))) for shard in shards[::-1])
    assert task.finish(task.merge([first, task.merge(rest)])).to_dict() == run.result.to_dict()
