"""Any number of workers, started in any way, gives what one process gives, and leaves nothing behind."""

import contextlib
import gzip
import io
import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from cocobridge._core.parallel import mapping
from cocobridge._core.parallel.mapping import parallel_map
from cocobridge._core.parallel.workers import working
from cocobridge._engine.pairs import Groups
from tests.support import ROOT, read_json, write_json
from tests.tasks.files import save

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning", "ignore:.*fork.*:DeprecationWarning")
linux = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux alone")
FORKING = [pytest.param(True, marks=linux, id="fork"), pytest.param(False, id="spawn")]


@pytest.fixture
def eager(monkeypatch):
    """Start workers for however little work."""
    monkeypatch.setattr(mapping, "FORK_SECONDS", 1e-9)
    monkeypatch.setattr(mapping, "SPAWN_SECONDS", 1e-9)


@pytest.fixture(params=[pytest.param("fork", marks=linux), "threads"])
def several(request, eager):
    forks = request.param == "fork"

    @contextlib.contextmanager
    def workers(count):
        with ThreadPoolExecutor(count) as pool, working(count, None if forks else pool, may_fork=forks):
            yield

    return workers


def outcome(function, *inputs, **options):
    try:
        return function(*inputs, **options).to_dict()
    except cb.InputError as error:
        return type(error), str(error), error.fix


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_figures_are_those_of_pycocotools_and_of_one_process(files, several, iou_type):
    gt, whole, shards = files
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(gt)
        reference = COCOeval(truth, truth.loadRes(str(whole)), iou_type)
        reference.evaluate(), reference.accumulate(), reference.summarize()
    for found in (whole, shards):
        alone = outcome(cb.evaluate, gt, found, iou_type=iou_type)
        assert alone["metrics"]["AP"] == pytest.approx(reference.stats[0], abs=1e-15)
        for count in (2, 5):
            with several(count):
                assert outcome(cb.evaluate, gt, found, iou_type=iou_type) == alone


@linux
@pytest.mark.parametrize(("iou_type", "rules"), [("obb", "dota"), ("boundary", "coco"), ("segm", "lvis")])
def test_every_geometry_compares_in_parts(files, eager, iou_type, rules):
    gt, found = read_json(files[0]), read_json(files[1])
    for number, each in enumerate([*gt["annotations"], *found] if iou_type == "obb" else ()):
        x, y, width, height = each["bbox"]
        each["bbox"] = [x + width / 2, y + height / 2, width, height, 30 + number % 7]
    options = {"iou_type": iou_type, "rules": rules} | (
        {"angles": "degrees-clockwise", "gt_angles": "degrees-clockwise"} if iou_type == "obb" else {}
    )
    alone = cb.evaluate(gt, found, **options)
    with working(3, may_fork=True):
        assert cb.evaluate(gt, found, **options).to_dict() == alone.to_dict()
    assert alone.metrics["AP50"] > 0


@pytest.mark.parametrize(
    "fault", [{"score": None}, {"bbox": [1, 2, 3]}, {"image_id": 1.5}, {"score": "0.5"}, {"note": "}, {" * 2000}]
)
def test_an_odd_record_has_the_same_outcome_wherever_it_is(files, several, fault, tmp_path):
    found = read_json(files[1])
    for row in (len(found) // 2, -1):
        found[row] |= fault
    (tmp_path / "shards").mkdir()
    for number, part in enumerate((found[:20], found[20:-20], found[-20:])):
        write_json(tmp_path / f"shards/{number}.json", part)
    for path in (write_json(tmp_path / "dt.json", found), tmp_path / "shards"):
        alone = outcome(cb.evaluate, files[0], path)
        with several(3):
            assert outcome(cb.evaluate, files[0], path) == alone


@pytest.mark.parametrize("mask", [{"size": [5, 5], "counts": "0"}, [[0, 0, 30, 0, 30, 30]], None])
def test_an_odd_mask_has_the_outcome_that_it_has_in_a_list(files, several, mask, tmp_path):
    found = read_json(files[1])
    found[len(found) // 2]["segmentation"] = mask
    path = write_json(tmp_path / "dt.json", found)
    with several(3):
        from_file, from_list = (outcome(cb.evaluate, files[0], each, iou_type="segm") for each in (path, found))
    if isinstance(from_list, dict):
        assert from_file["metrics"] == from_list["metrics"]
    else:
        assert f"record {len(found) // 2 + 1}" in from_file[1]
        assert from_file[1].replace(str(path), "the given list") == from_list[1]


@linux
def test_a_forked_worker_hands_back_whole_arrays_however_it_is_cut_off():
    from cocobridge._core.parallel.forks import _file_in_memory, _write, _written

    parts = [[np.arange(30_001.0) + n, np.arange(3), np.asfortranarray(np.eye(301, dtype=np.uint8))] for n in range(2)]
    for lost, whole in ((0, 2), (1, 1), (100_000, 1), (500_000, 0), (10**9, 0)):
        file = _file_in_memory()
        for done in enumerate(parts):
            _write(done, file)
        file.truncate(max(file.tell() - lost, 0))
        back = [arrays for _, arrays in _written(file)]
        np.testing.assert_equal(back, parts[:whole])
        assert all(array.flags.writeable and array.flags.aligned for arrays in back for array in arrays)


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", b"\r\n  "])
def test_spans_hold_every_record_once_however_the_file_is_laid_out(files, several, start, tmp_path):
    found = read_json(files[1])
    (tmp_path / "dt.json").write_bytes(start + json.dumps(found, indent=2).replace("\n", "\r\n").encode() + b"\n")
    with several(2):
        assert cb.evaluate(files[0], tmp_path / "dt.json").fixed == cb.evaluate(files[0], found).fixed


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "pkl", "json.gz"])
def test_shards_of_other_formats_travel_between_processes(files, suffix, tmp_path):
    class Pickling(ThreadPoolExecutor):
        def submit(self, *work):
            function, *given = pickle.loads(pickle.dumps(work))
            return super().submit(lambda: pickle.loads(pickle.dumps(function(*given))))

    found = [{key: each[key] for key in ("image_id", "category_id", "score", "bbox")} for each in read_json(files[1])]
    for number, part in enumerate((found[:99], found[99:])):
        rows = (",".join(map(str, [*list(each.values())[:3], *each["bbox"]])) for each in part)
        content = {
            "csv": "\n".join(["image_id,category_id,score,x,y,w,h", *rows]).encode(),
            "jsonl": "\n".join(map(json.dumps, part)).encode(),
            "pkl": pickle.dumps(part),
            "json.gz": gzip.compress(json.dumps(part).encode()),
        }
        (tmp_path / f"{number}.{suffix}").write_bytes(content[suffix])
    with Pickling(2) as pool:
        assert cb.evaluate(files[0], tmp_path, executor=pool).metrics == cb.evaluate(files[0], found).metrics


def test_the_ground_truths_error_comes_first(files, several, tmp_path):
    (tmp_path / "gt.json").write_text('{"images": [')
    (tmp_path / "cut.json").write_bytes(files[1].read_bytes()[:-99])
    for found in (files[1], tmp_path / "cut.json", tmp_path / "missing.json"):
        with several(2), pytest.raises(cb.InputError, match=r"gt\.json line 1"):
            cb.evaluate(tmp_path / "gt.json", found)


@linux
def test_the_checks_do_not_repeat_the_overlaps_that_forks_are_finding(files, eager, monkeypatch):
    measured, sizes = Groups.measured, []
    monkeypatch.setattr(Groups, "measured", lambda self, *a: sizes.append(len(self.detections)) or measured(self, *a))
    with working(1):
        cb.evaluate(*files[:2])
    alone = sorted(sizes)
    sizes.clear()
    with working(2, may_fork=True):
        cb.evaluate(*files[:2])
    assert sorted(sizes) == alone


def test_other_commands(files, several, tmp_path):
    gt, whole, shards = files
    for name in ("a", "b", "broken"):
        cb.convert(gt, whole, output=tmp_path / f"{name}.json")
    (tmp_path / "broken.json").write_text("[")
    calls = [(cb.runs, tmp_path), (cb.errors, gt, whole), (cb.tune, gt, shards)]
    calls.append((lambda **given: cb.compare(gt, [whole, read_json(whole)[::2]], resamples=200, **given),))
    for call in calls:
        alone = outcome(*call, workers=1)
        with several(3):
            assert outcome(*call) == alone


def test_python_spawns_and_by_default_starts_nothing(files, eager, monkeypatch):
    monkeypatch.setattr(os, "fork", None, raising=False)
    started, start = [], multiprocessing.process.BaseProcess.start
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", lambda self: started.append(start(self)))
    alone = cb.evaluate(*files[:2]).to_dict()
    assert not started
    assert cb.evaluate(*files[:2], workers=2).to_dict() == alone
    assert started
    assert not multiprocessing.active_children()


def test_maps_in_files_get_processes_and_arrays_threads(eager, monkeypatch, tmp_path):
    started, start = [], multiprocessing.process.BaseProcess.start
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", lambda self: started.append(start(self)))
    maps = {name: np.eye(4, dtype=np.uint8) for name in "ab"}
    assert cb.evaluate(maps, maps, task="semantic", workers=2).metrics["mIoU"] == 1
    assert cb.evaluate(save(tmp_path, maps), tmp_path, task="semantic").metrics["mIoU"] == 1
    assert not started
    assert cb.evaluate(tmp_path, tmp_path, task="semantic", workers=2).metrics["mIoU"] == 1
    assert started


def test_a_small_run_starts_no_process(files, monkeypatch):
    monkeypatch.setattr(os, "fork", None, raising=False)
    with working(8, may_fork=True):
        assert cb.evaluate(*files[:2]).metrics["AP"] > 0


@pytest.mark.parametrize("given", [{"workers": -1}, {"workers": "2"}, {"executor": "tcp://127.0.0.1:8786"}])
def test_what_is_no_worker_is_refused(files, given):
    with pytest.raises(cb.OptionError, match=next(iter(given))):
        cb.evaluate(*files[:2], **given)


def die_elsewhere(item):
    if os.getpid() != item[0]:
        os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(0.01)
    return item[1]


@pytest.mark.parametrize("may_fork", FORKING)
def test_a_dead_workers_items_are_done_again(may_fork):
    before = set(psutil.Process().children())
    with working(2, may_fork=may_fork):
        assert parallel_map(die_elsewhere, [(os.getpid(), n) for n in range(9)], "", seconds=99) == list(range(9))
    assert all("resource_tracker" in " ".join(each.cmdline()) for each in set(psutil.Process().children()) - before)


STUCK = """
import os, sys, time
from cocobridge._core.parallel.mapping import parallel_map
from cocobridge._core.parallel.workers import working

def stay(folder):
    open(f"{folder}/{os.getpid()}.pid", "w").close()
    time.sleep(600)

if __name__ == "__main__":
    try:
        with working(2, may_fork=sys.argv[2] == "True"):
            parallel_map(stay, [sys.argv[1]] * 4, "", seconds=99)
    except KeyboardInterrupt:
        sys.exit(130)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("may_fork", FORKING)
def test_ctrl_c_stops_every_worker_quietly(may_fork, tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    with subprocess.Popen(
        [sys.executable, tmp_path / "stuck.py", tmp_path, str(may_fork)],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while len(busy := list(tmp_path.glob("*.pid"))) < 2:
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        assert (process.communicate(timeout=30)[1], process.returncode) == (b"", 130)
    assert not [path for path in busy if psutil.pid_exists(int(Path(path).stem))]
