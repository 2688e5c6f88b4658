"""COCO JSON as people save it, and what is refused."""

import gzip
import json

import numpy as np
import pytest

import cocobridge as cb
from cocobridge._core import limits
from cocobridge._io.files import record_stream
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json

GT = dataset([obj([10, 10, 50, 50])])
HIT = det([10, 10, 50, 50], 0.9)

SAVINGS = {
    "plain": lambda records: json.dumps(records).encode(),
    "tight": lambda records: json.dumps(records, separators=(",", ":")).encode(),
    "BOM and CRLF": lambda records: json.dumps(records, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
    "wrapped": lambda records: json.dumps({"images": [], "annotations": records}).encode(),
    "text scores": lambda records: json.dumps([{**r, "score": str(r["score"])} for r in records]).encode(),
    "text ids": lambda records: json.dumps([{**r, "image_id": str(r["image_id"])} for r in records]).encode(),
    "float ids": lambda records: json.dumps([{**r, "category_id": float(r["category_id"])} for r in records]).encode(),
    "nested": lambda records: json.dumps([{**r, "parts": [{}, {"a": "}, {"}, {}]} for r in records]).encode(),
    "unused NaN": lambda records: json.dumps([{**r, "depth": float("nan")} for r in records]).encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("suffix", [".json", ".JSON.GZ"])
@pytest.mark.parametrize(("folder", "iou_type"), [("shapes", "bbox"), ("shapes", "segm"), ("poses", "keypoints")])
def test_any_saving_gives_the_clean_result(tmp_path, monkeypatch, saving, suffix, folder, iou_type):
    monkeypatch.setattr(record_stream, "_SLICE_BYTES", 700)
    data = SAVINGS[saving](read_json(FIXTURES / folder / f"{iou_type}.json"))
    path = tmp_path / f"résultats 1{suffix}"
    path.write_bytes(gzip.compress(data) if suffix.endswith("GZ") else data)
    result = cb.evaluate(FIXTURES / folder / "gt.json", path, iou_type=iou_type)
    expected = read_json(FIXTURES / folder / "expected.json")["stats"][iou_type]
    assert [-1 if value is None else value for value in result.metrics.values()] == pytest.approx(expected, abs=1e-15)


def test_ids_too_large_for_floating_point(tmp_path):
    ids = [2**60 + 1, 2**60 + 2]
    gt = dataset([obj(HIT["bbox"], image=ids[1])]) | {"images": [{"id": key} for key in ids]}
    assert cb.evaluate(gt, write_json(tmp_path / "dt.json", [HIT | {"image_id": ids[1]}])).fixed.micro.tp == 1


def test_numpy_values_in_records():
    record = {
        "image_id": np.int64(1),
        "category_id": np.int32(1),
        "bbox": np.float32(HIT["bbox"]),
        "score": np.float32(1),
    }
    assert cb.evaluate(GT, [record]).fixed.micro.tp == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"score": float("nan")}, "record 2: the score nan"),
        ({"score": None}, "record 2 'score': .*None"),
        ({"score": "high"}, "record 2 'score': .*'high'"),
        ({"bbox": [0, 0, float("inf"), 5]}, r"record 2: the box \[0.0, 0.0, inf, 5.0\]"),
        ({"bbox": [0, 0, -3, 5]}, "record 2: the box .* negative"),
        ({"bbox": [0, 0, 5]}, "record 2: the bbox .* 3 numbers"),
        ({"bbox": None}, "record 2 has no bbox"),
        ({"image_id": 99}, "record 2: image 99"),
        ({"image_id": 1.5}, "record 2 'image_id': .*1.5"),
    ],
)
def test_a_faulty_record_is_named(tmp_path, change, cause):
    with pytest.raises(cb.InputError, match=f"dt.json {cause}"):
        cb.evaluate(GT, write_json(tmp_path / "dt.json", [HIT, HIT | change]))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("dt.json", json.dumps([HIT, HIT])[:-20].encode(), "cut off"),
        ("dt.json", b"", "empty"),
        ("dt.json", b"[" * 100_000, "nested too deeply"),
        ("dt.json", json.dumps([HIT]).encode("utf-16"), "UTF-8"),
        ("dt.json.gz", gzip.compress(json.dumps([HIT]).encode())[:-12], "cannot be read"),
        ("dt.json.gz", gzip.compress(b" " * 2**21), "unpacks to over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_is_named(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setattr(limits, "UNPACK_FREELY_BYTES", 2**20)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(cb.InputError, match=f"{name}.*{cause}"):
        cb.evaluate(GT, tmp_path / name)


def test_swapped_arguments():
    with pytest.raises(cb.InputError, match="swapped"):
        cb.evaluate([HIT], GT)
    with pytest.raises(cb.InputError, match="looks like ground truth"):
        cb.evaluate(GT, GT)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "dt.json").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(cb.InputError, match="past the limit"):
        cb.evaluate(GT, tmp_path / "dt.json")
