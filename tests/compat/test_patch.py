"""`patch` on stand-ins for the frameworks' modules. tests/live has the real ones."""

import sys
from types import ModuleType

import pycocotools.coco
import pycocotools.cocoeval
import pytest

import cocobridge as cb
from tests.scenes import reference, run
from tests.support import FIXTURES, read_json

GT, RESULTS = FIXTURES / "shapes" / "gt.json", FIXTURES / "shapes" / "bbox.json"
FRAMEWORK = """
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

class Own(COCOeval):
    def summarize(self):
        super().summarize()
"""


@pytest.mark.parametrize("imported", ["before", "after"])
def test_names_and_subclasses_are_patched_and_restored(monkeypatch, imported):
    framework, original = ModuleType("detectron2.stand_in"), pycocotools.cocoeval.COCOeval
    monkeypatch.setitem(sys.modules, framework.__name__, framework)
    expected = reference(read_json(GT), read_json(RESULTS)).stats.tolist()
    if imported == "before":
        exec(FRAMEWORK, vars(framework))
    with cb.patch(score_threshold=0.3) as patched:
        if imported == "after":
            exec(FRAMEWORK, vars(framework))
        gt = framework.COCO(GT)
        evaluator = framework.Own(gt, gt.loadRes(RESULTS), "bbox")
        run(evaluator)
        assert isinstance(evaluator, cb.COCOeval)
        assert evaluator.stats.tolist() == expected
        run(evaluator, catIds=[2])
        with pytest.raises(IndexError):
            gt.loadRes([])
    assert patched.results["bbox"].fixed == cb.evaluate(GT, RESULTS, score_threshold=0.3).fixed
    assert framework.COCOeval is framework.Own.__base__ is pycocotools.cocoeval.COCOeval is original
    assert framework.COCO is pycocotools.coco.COCO is cb.COCO.__base__
