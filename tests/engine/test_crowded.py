"""Very many objects in one image."""

import json
import subprocess
import sys

import numpy as np
import pytest

import cocobridge as cb
from tests.scenes import reference
from tests.support import dataset, det, obj, write_json


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with ulimit")
def test_twenty_thousand_objects_within_a_gigabyte(tmp_path):
    boxes = [[20.0 * (i % 200), 20.0 * (i // 200), 24, 24] for i in range(20_000)]
    gt = write_json(tmp_path / "gt.json", dataset([obj(box) for box in boxes], size=(4100, 2100)))
    results = write_json(tmp_path / "dt.json", [det([x + 1, y, w, h], 0.99 - x * y / 1e8) for x, y, w, h in boxes])
    command = [sys.executable, "-m", "cocobridge", "evaluate", gt, results, "--max-dets", "20000", "--json"]
    capped = ["bash", "-c", 'ulimit -d 1000000; OPENBLAS_NUM_THREADS=1 exec "$@"', "-", *command]
    report = json.loads(subprocess.run(capped, capture_output=True, check=True).stdout)
    assert report["fixed"]["micro"]["tp"] == 20_000
    assert report["metrics"]["AP"] == pytest.approx(0.9)  # IoU is 23 / 25, which passes nine of the ten thresholds.


def test_long_chains_of_rivals():
    rng = np.random.default_rng(0)
    gt = dataset([obj([x, 0, 40, 40]) for x in rng.uniform(0, 500, 90).tolist()])
    results = [det([x, 0, 40, 40], 1 - x / 600) for x in rng.uniform(0, 500, 100).tolist()]
    assert cb.evaluate(gt, results).metrics["AP"] == reference(gt, results).stats[0]


def test_thousands_of_detections_in_uneven_classes():
    rng = np.random.default_rng(0)
    places = np.c_[rng.choice([1, 2], 3000, p=[0.7, 0.3]), rng.integers(1, 31, 3000)].tolist()
    corners = rng.uniform(0, 60, (3000, 2))
    gt = dataset([obj([*corners[i].tolist(), 30, 30], *places[i]) for i in range(300)], images=30)
    results = [det([*(corners[i] + 1).tolist(), 30, 30], round(rng.random(), 2), *places[i]) for i in range(3000)]
    assert list(cb.evaluate(gt, results).metrics.values())[:4] == reference(gt, results).stats[:4].tolist()
