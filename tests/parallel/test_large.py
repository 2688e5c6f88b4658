"""Shards that are matched where they are read give what the same shards give when they are read as a whole."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import cocobridge as cb
from cocobridge._core import limits
from cocobridge._tasks.detection import loading
from cocobridge._tasks.detection.large import plan
from tests.support import dataset, det, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


@pytest.fixture
def both_ways(monkeypatch):
    def evaluate(*inputs, **options):
        whole = cb.evaluate(*inputs, **options).to_dict()
        with monkeypatch.context() as patched, ThreadPoolExecutor(2) as pool:
            patched.setattr(limits, "SHARD_BYTES_AT_ONCE", 0)
            patched.setattr(loading, "load_given", None)
            return whole, cb.evaluate(*inputs, executor=pool, **options).to_dict()

    return evaluate


def write_shards(folder, parts):
    for number, part in enumerate(parts):
        write_json(folder / f"{number}.json", part)
    return folder


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_shards_cut_in_the_middle_of_images(files, both_ways, iou_type):
    whole, apart = both_ways(files[0], files[2], iou_type=iou_type, iou_threshold=0.3, require="AP>=0.01")
    assert apart == whole


@pytest.mark.parametrize("sharding", ["by image", "padded", "scattered", "one empty"])
def test_any_sharding_ties_and_a_cap_included(files, both_ways, sharding, tmp_path):
    found = read_json(files[1])
    random.Random(0).shuffle(found)
    found[7] |= {"category_id": 999}
    parts = [[each for each in found if each["image_id"] % 3 == rank] for rank in range(3)]
    if sharding == "padded":
        parts[2] += [each for each in parts[0] if each["image_id"] == parts[0][9]["image_id"]]
    parts = {"scattered": [found[::2], found[1::2]], "one empty": [[], *parts]}.get(sharding, parts)
    whole, apart = both_ways(files[0], write_shards(tmp_path, parts), max_dets=1)
    assert {"unknown-class", "cap-cuts-detections"} <= {each["code"] for each in whole["warnings"]}
    for result in (whole, apart, *whole["other_outputs"].values(), *apart["other_outputs"].values()):
        result["warnings"].sort(key=lambda each: each["code"])
    assert apart == whole


def test_other_grids(files, both_ways):
    whole, apart = both_ways(files[0], files[2], iou_thresholds="0.2,0.6", size_limits="20,50")
    assert apart == whole


def test_a_cut_at_a_score_is_told(files, both_ways, tmp_path):
    found = [each | {"score": 0.25 + number / 999} for number, each in enumerate(read_json(files[1]))]
    whole, apart = both_ways(files[0], write_shards(tmp_path, [found[99:], found[:99]]))
    assert "No score is below 0.25." in apart["input"]
    assert apart == whole


def test_areas_on_the_bounds_of_the_size_ranges(both_ways, tmp_path):
    sides = [0, 31.999, 32, 32.001, 95.999, 96, 96.001]
    gt = dataset([obj((0, 0, side, side), image=image) for image in range(1, 8) for side in (20, 50, 200)], images=7)
    parts = [
        [det((300, 300, side, side), 0.9, image=image), *(det((0, 0, n, n), 0.5, image=image) for n in (20, 50, 200))]
        for image, side in enumerate(sides, 1)
    ]
    whole, apart = both_ways(gt, write_shards(tmp_path, [sum(parts, [])]))  # noqa: RUF017
    assert [apart["metrics"][name] for name in ("APs", "APm", "APl")] == pytest.approx([7 / 10, 7 / 11, 7 / 9])
    assert apart == whole


def test_the_checks_say_that_they_saw_a_sample(files, both_ways, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "CHECKED_IMAGES", 20)
    found = read_json(files[1])
    for each in found:
        x, y, width, height = each["bbox"]
        each["bbox"] = [x, y, x + width, y + height]
    whole, apart = both_ways(files[0], write_shards(tmp_path, [found[:99], found[99:]]), allow=["box-format"])
    assert apart["metrics"] == whole["metrics"]
    assert apart["warnings"][0]["fix"] == {"box_format": "xyxy"}
    assert apart["warnings"][0]["message"].startswith("In a sample of 20 images: ")


@pytest.mark.parametrize("fault", [{"image_id": 4040}, {"score": float("nan")}, {"bbox": [1, 2, 3]}])
def test_a_bad_record_is_named(files, fault, tmp_path, monkeypatch):
    found = read_json(files[1])
    found[150] |= fault
    write_shards(tmp_path, [found[:99], found[99:]])
    with pytest.raises(cb.InputError, match=r"1\.json record 52") as whole:
        cb.evaluate(files[0], tmp_path)
    monkeypatch.setattr(limits, "SHARD_BYTES_AT_ONCE", 0)
    with pytest.raises(cb.InputError) as apart:
        cb.evaluate(files[0], tmp_path)
    assert str(apart.value) == str(whole.value)
