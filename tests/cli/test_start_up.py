"""A plain `evaluate` spends a third of its time on imports. What it does not run is imported where it is used."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy
import pytest

from tests.speed import workload
from tests.support import FIXTURES

LIBRARIES = """
    PIL concurrent difflib distributed kornia_rs jinja2 logging matplotlib multiprocessing numpy.ma numpy.random
    pandas pycocotools.coco rich scipy shapely torch xml yaml
"""
OURS = """
    _inference _core.parallel.cluster _core.parallel.forks _core.parallel.pools
    _commands.baseline _commands.bootstrap _commands.compare _commands.gates _commands.runs _commands.slices
    _io.files.markup _io.files.pickles _io.tables.table _io.writers
    _geometry.boundary _geometry.keypoints _geometry.obb _geometry.segm
    _report.charts _report.evaluation _report.page _runs.saving _runs.sidecar
"""
OF_DETECTION = "audit batches calibration comparison compat diff large saved slices tuning"


# NumPy 1 imports two of them itself.
BARRED = {*LIBRARIES.split()} - ({"numpy.ma", "numpy.random"} if numpy.__version__ < "2" else set())


def imported_by(*words):
    script = "import sys; from cocobridge._cli.main import main; main(); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script, *words, "--json"], capture_output=True, text=True, check=True)
    assert "metrics" in json.loads(done.stdout)
    return set(done.stderr.split())


def test_a_plain_evaluate_imports_none_of_these():
    imported = imported_by("evaluate", FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json")
    assert "cocobridge._engine.matching" in imported
    ours = {f"cocobridge.{name}" for name in OURS.split()}
    ours |= {f"cocobridge._tasks.detection.{name}" for name in OF_DETECTION.split()}
    assert all(map(find_spec, ours))
    assert sorted((BARRED | ours) & imported) == []
    assert {name.split(".")[2] for name in imported if name.startswith("cocobridge._tasks.")} == {"detection"}


@pytest.mark.parametrize(("name", "iou_type"), [("masks", "segm"), ("keypoints", "keypoints"), ("rotated", "obb")])
def test_nor_do_the_checks_that_need_more_images(name, iou_type, tmp_path, monkeypatch):
    monkeypatch.setitem(workload.SHAPES, name, (40, *workload.SHAPES[name][1:]))
    workload.main(name, tmp_path)
    imported = imported_by("evaluate", tmp_path / "gt.json", tmp_path / "dt.json", "--iou-type", iou_type)
    assert sorted(BARRED & imported) == []


@pytest.mark.skipif(sys.platform != "linux", reason="counts the threads in /proc")
def test_the_program_starts_no_thread_for_blas(monkeypatch):
    """Its threads would spin on the cores that the workers need, and a process with threads is unsafe to fork."""
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    script = "import os, cocobridge.__main__ as m; m.run_as_process(); print(len(os.listdir('/proc/self/task')))"
    words = ["evaluate", FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json", "--json"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "1"
