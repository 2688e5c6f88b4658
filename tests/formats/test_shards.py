"""A result in several files equals the same result in one."""

import pytest

import cocobridge
from cocobridge import InputError
from tests import synthetic
from tests.formats.reading import Read, rows_of
from tests.formats.structured_samples import SAMPLES, ultralytics_records
from tests.support import FIXTURES, read_json, write_json

GT, DETECTIONS = synthetic.dataset(2, images=11, masks=True)


def ranks(count=4):
    """Share the images out as `DistributedSampler` does, which pads with the first ones."""
    padded = GT["images"] + GT["images"][: -len(GT["images"]) % count]
    for rank in range(count):
        ids = [image["id"] for image in padded[rank::count]]
        yield GT | {"images": padded[rank::count]}, [each for each in DETECTIONS if each["image_id"] in ids]


def write_all(folder, parts):
    return [write_json(folder / f"rank{rank}.json", part) for rank, part in enumerate(parts)]


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_a_padded_image_counts_once(tmp_path, iou_type):
    write_all(tmp_path, [*(part for _, part in ranks()), []])
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    write_json(tmp_path / "rank0.meta.json", {})
    whole, sharded = (cocobridge.evaluate(GT, each, iou_type=iou_type) for each in (DETECTIONS, tmp_path))
    assert (sharded.metrics, sharded.fixed) == (whole.metrics, whole.fixed)
    found = Read(GT, tmp_path)
    assert ("5 shards" in found.mapping, found.notes) == (True, ["repeated-detections"])
    assert (found.codes, found.detections.format) == ([], "coco")


@pytest.mark.parametrize("layout", ["detectron2_pth", "mmdet_pickle", "ultralytics_json", "sahi_json", "mmdet2_pickle"])
def test_shards_of_any_format(tmp_path, layout):
    paths, listed = [], []
    for rank, (gt, part) in enumerate(ranks()):
        (tmp_path / str(rank)).mkdir()
        boxes = [{key: value for key, value in each.items() if key != "segmentation"} for each in part]
        path, options = SAMPLES[layout](tmp_path / str(rank), gt, boxes)
        paths.append(path)
        listed += options.get("image_list", [])
    found = Read(GT, paths, image_list=listed or None)
    assert (found.rows, found.codes) == (rows_of(DETECTIONS), [])


def test_keypoints(tmp_path):
    gt, records = FIXTURES / "poses/gt.json", read_json(FIXTURES / "poses/keypoints.json")
    write_all(tmp_path, [records[:9], [], records[9:]])
    expected = read_json(FIXTURES / "poses/expected.json")["stats"]["keypoints"][0]
    assert cocobridge.evaluate(gt, tmp_path, iou_type="keypoints").metrics["AP"] == pytest.approx(expected, abs=1e-12)


def test_a_list_cut_anywhere_keeps_its_order(tmp_path):
    write_all(tmp_path, [DETECTIONS[start : start + 3] for start in range(0, len(DETECTIONS), 3)])
    found = Read(GT, tmp_path)
    assert (found.scores, found.codes) == ([each["score"] for each in DETECTIONS], [])


def test_two_runs_in_one_folder_are_warned_of(tmp_path):
    write_all(tmp_path, [DETECTIONS, [each | {"score": each["score"] / 2} for each in DETECTIONS]])
    found = Read(GT, tmp_path)
    assert (len(found.scores), found.codes) == (2 * len(DETECTIONS), ["shards-overlap"])


def test_formats_are_not_mixed(tmp_path):
    write_all(tmp_path, [DETECTIONS, ultralytics_records(GT, DETECTIONS)])
    with pytest.raises(InputError, match=r"rank0\.json \(coco\) and .*rank1\.json \(ultralytics\)"):
        Read(GT, tmp_path)


def test_a_faulty_shard_is_named_and_never_skipped(tmp_path):
    paths = write_all(tmp_path, [DETECTIONS[:5], [DETECTIONS[5], DETECTIONS[6] | {"bbox": [1, 1, -2, 2]}]])
    with pytest.raises(InputError, match=r"rank1\.json record 2"):
        Read(GT, tmp_path)
    paths[1].write_text(paths[1].read_text()[:-40])
    with pytest.raises(InputError, match=r"rank1\.json.*cut off"):
        Read(GT, tmp_path)
    with pytest.raises(InputError, match=r"rank7\.json: no such file"):
        Read(GT, [paths[0], tmp_path / "rank7.json"])


def test_a_named_format_applies_to_each_shard(tmp_path):
    write_all(tmp_path, [part for _, part in ranks()])
    found = Read(GT, tmp_path, format="libreyolo")
    assert (found.rows, found.detections.format) == (rows_of(DETECTIONS), "libreyolo")
