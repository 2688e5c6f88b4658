"""Input that is cut into many spans, and the ways to work on it."""

import pytest

from cocobridge._io.files import record_stream
from tests import synthetic
from tests.support import write_json


@pytest.fixture(autouse=True)
def small_spans(monkeypatch):
    monkeypatch.setattr(record_stream, "SPAN_BYTES", 3000)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Ground truth, and results with many tied scores: whole, and cut into shards in the middle of images."""
    folder = tmp_path_factory.mktemp("parallel")
    gt, found = synthetic.dataset(3, images=30, masks=True, keypoints=True)
    found = [each | {"score": round(each["score"], 1)} for each in found]
    (folder / "shards").mkdir()
    for number, start in enumerate(range(0, len(found), 37)):
        write_json(folder / f"shards/{number}.json", found[start : start + 37])
    return write_json(folder / "gt.json", gt), write_json(folder / "dt.json", found), folder / "shards"
