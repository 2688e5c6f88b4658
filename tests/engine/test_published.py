"""The published benchmarks against the figures of their official code, on the public reference data."""

import pytest

import cocobridge as cb
from cocobridge._geometry.boundary import Boundaries
from tests.support import SHARED, needs_shared, read_json

pytestmark = [needs_shared, pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")]


def entries(name, protocol):
    folder = SHARED / "benchmarks" / name
    for entry in read_json(folder / "expected.json"):
        if entry["protocol"].startswith(protocol):
            files = {key: folder / entry[key] for key in ("image_labels", "hierarchy") if entry.get(key)}
            yield entry, (folder / entry["gt"], folder / entry["predictions"]), files


def assert_holds(ours, theirs):
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-6)


def test_lvis():
    for entry, files, _ in entries("lvis", "lvis"):
        options = {"iou_type": entry["iou_type"], "max_dets": entry.get("dets_per_class")}
        result = cb.evaluate(*files, rules=entry["protocol"], **options)
        assert_holds(result.framework_metrics, entry["metrics"])
        assert_holds(result.metrics, {key: value for key, value in entry["metrics"].items() if "@" not in key})


def test_open_images():
    for entry, files, options in entries("open_images", "open-images"):
        result = cb.evaluate(*files, rules="open-images", **options)
        assert_holds(result.framework_metrics, entry["metrics"])
        assert_holds({row["name"]: row["AP50"] for row in result.to_dict()["per_class"]}, entry["per_class"])
        assert cb.diff(*files, reported=entry["metrics"], **options).reported["fits"] == ["open-images"]


def test_crowdhuman():
    (official, files, _), (mmdet, _, _) = entries("crowdhuman", "crowdhuman")
    assert_holds(cb.evaluate(*files, rules="crowdhuman").framework_metrics, official["metrics"])
    for entry in (official, mmdet):
        assert cb.diff(*files, reported=entry["metrics"]).reported["fits"] == ["crowdhuman"]


@pytest.mark.parametrize("name", ["coco_extra", "coco_extra_synthetic"])
def test_boundary(name, monkeypatch):
    for entry, files, _ in entries(name, "boundary"):
        monkeypatch.setattr(Boundaries, "dilation", entry["dilation_ratio"])
        assert_holds(cb.evaluate(*files, iou_type="boundary").metrics, entry["metrics"])
