"""A plain `evaluate` spends a third of its time on imports. What it does not run is imported where it is used."""

import subprocess
import sys
from importlib.util import find_spec

import numpy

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


def test_a_plain_evaluate_imports_none_of_these():
    script = "import sys; from cocobridge._cli.main import main; main(); print(*sys.modules, file=sys.stderr)"
    words = ["evaluate", FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json", "--json"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)
    imported = set(done.stderr.split())
    assert "cocobridge._engine.matching" in imported
    ours = {f"cocobridge.{name}" for name in OURS.split()}
    ours |= {f"cocobridge._tasks.detection.{name}" for name in OF_DETECTION.split()}
    assert all(map(find_spec, ours))
    barred = {*LIBRARIES.split(), *ours}
    if numpy.__version__ < "2":  # It imports these itself.
        barred -= {"numpy.ma", "numpy.random"}
    assert sorted(barred & imported) == []
    assert {name.split(".")[2] for name in imported if name.startswith("cocobridge._tasks.")} == {"detection"}
