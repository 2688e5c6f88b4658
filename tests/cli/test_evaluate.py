import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support import FIXTURES, SHARED, dataset, det, needs_posix, needs_shared, obj, read_json, write_json

GT, RESULTS = FIXTURES / "shapes" / "gt.json", FIXTURES / "shapes" / "bbox.json"
COMMAND = [sys.executable, "-m", "cocobridge", "evaluate"]


def test_json_has_the_promised_keys(cli):
    outcome = cli("evaluate", GT, RESULTS, "--json")
    report = outcome.json
    assert (outcome.code, report["schema_version"], report["warnings"]) == (0, 1, [])
    assert report["eval_backend"] == {"name": "native", "version": version("cocobridge")}
    assert " ".join(report["metrics"]) == "AP AP50 AP75 APs APm APl AR1 AR10 AR100 ARs ARm ARl"
    assert report["fixed"].keys() == {"score_threshold", "iou_threshold", "micro", "macro"}
    assert report["per_class"][0].keys() >= {
        "id",
        "name",
        "objects",
        "AP",
        "AP50",
        "tp",
        "fp",
        "fn",
        "precision",
        "recall",
        "f1",
    }
    assert outcome.err.startswith("Read ")
    assert cli("evaluate", GT, RESULTS, "--quiet").err == ""


@needs_shared
def test_the_table_for_the_sample_of_the_coco_api(cli):
    folder = SHARED / "cocoapi"
    out = cli(
        "evaluate", folder / "gt.json", folder / "bbox.json", "--score-threshold", 0.4, "--iou-threshold", 0.45
    ).out
    words = " ".join(out.split())
    assert "0.505 0.697 0.573 0.586 0.519 0.501" in words
    assert "micro 388 51 442 0.884 0.467 0.612" in words
    assert max(map(len, out.splitlines())) <= 80


@pytest.mark.parametrize("backend", ["pycocotools", "faster-coco-eval"])
@pytest.mark.parametrize(
    ("gt", "results", "flags"),
    [
        (GT, RESULTS, ["--max-dets", 2]),
        (GT, FIXTURES / "shapes" / "segm.json", ["--iou-type", "segm"]),
        (GT, FIXTURES / "shapes" / "segm.json", []),
        (FIXTURES / "poses" / "gt.json", FIXTURES / "poses" / "keypoints.json", ["--iou-type", "keypoints"]),
        *(
            (FIXTURES / "cases" / name / "gt.json", FIXTURES / "cases" / name / "dt.json", [])
            for name in ("string-image-ids", "empty-results", "ann-id-zero")
        ),
    ],
)
def test_back_ends_agree_and_are_named(cli, backend, gt, results, flags):
    native, other = (
        cli("evaluate", gt, results, *flags, "--backend", name, "--json").json for name in ("native", backend)
    )
    assert other["eval_backend"] == {"name": backend, "version": version(backend)}
    assert other["metrics"] == pytest.approx(native["metrics"], abs=1e-12)
    assert other["fixed"] == native["fixed"]


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ([GT, "none.json"], 3, "none.json: no such file"),
        ([RESULTS, GT], 4, "swapped"),
        ([GT, RESULTS, "--iou-type", "segm"], 4, "no segmentation"),
        ([GT, RESULTS, "--iou-type", "keypoints"], 4, "no keypoints"),
        ([GT, RESULTS, "--iou-threshold", "50"], 2, "IoU threshold is 50"),
        ([GT, RESULTS, "--score-threshold", "nan"], 2, "finite"),
        ([GT, RESULTS, "--score-threshold", "high"], 2, "'high'"),
        ([GT, RESULTS, "--max-dets", "0"], 2, "1 or more"),
        ([GT, RESULTS, "--format", "cocoa"], 2, "'cocoa'"),
    ],
)
def test_a_refusal_is_one_line(cli, words, code, cause):
    outcome = cli("evaluate", *words)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (code, "", 1)
    assert cause in outcome.err


def test_names_stay_text(cli, tmp_path):
    names = ["=1+1", "[bold]x[/red]", "\x1b[2Jcafé :smile:", "猫"]
    gt = write_json(tmp_path / "gt.json", dataset([obj([0, 0, 9, 9], i) for i in range(1, 5)], names))
    results = write_json(tmp_path / "dt.json", [det([0, 0, 9, 9], 0.9)])
    out = cli("evaluate", gt, results, "--csv", tmp_path / "classes.csv").out
    assert all(name in out for name in ("[bold]x[/red]", "\\x1b[2Jcafé :smile:", "猫"))
    with (tmp_path / "classes.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == ["'=1+1", *names[1:]]
    assert [(row["tp"], row["precision"]) for row in rows[:2]] == [("1", "1.0"), ("0", "")]


def test_output_never_replaces_input(cli, tmp_path):
    results = write_json(tmp_path / "dt.json", read_json(RESULTS))
    (tmp_path / "link.csv").symlink_to(results)
    for target in (results, tmp_path / "link.csv"):
        assert cli("evaluate", GT, results, "--csv", target).code == 2
    assert read_json(results) == read_json(RESULTS)


@needs_posix
def test_a_full_disk_leaves_the_old_file(tmp_path):
    target = tmp_path / "classes.csv"
    target.write_text("old")
    limited = ["bash", "-c", 'ulimit -f 0; exec "$@"', "-", *COMMAND, GT, RESULTS, "--csv", target]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "was not written" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("flags", [[], ["--json"]])
@needs_posix
def test_a_closed_pipe_and_a_full_stdout(flags):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, GT, RESULTS, "--quiet", *flags], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    if Path("/dev/full").exists():
        with Path("/dev/full").open("w") as full:
            done = subprocess.run([*COMMAND, GT, RESULTS, "--quiet", *flags], stdout=full, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (1, b"cocobridge: error: No space left on device.\n")


@needs_posix
def test_ctrl_c(tmp_path):
    os.mkfifo(tmp_path / "dt.json")
    process = subprocess.Popen(
        [*COMMAND, GT, tmp_path / "dt.json"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None:
        with suppress(OSError):  # Until the command has opened it too.
            writer = os.open(tmp_path / "dt.json", os.O_WRONLY | os.O_NONBLOCK)
            process.send_signal(signal.SIGINT)
            os.close(writer)
            break
        time.sleep(0.01)
    assert (process.communicate()[1], process.returncode) == (b"cocobridge: error: interrupted.\n", 130)


@needs_posix
def test_a_terminal_gets_a_progress_bar():
    impatient = "import sys; from cocobridge._cli import main, progress; progress._PATIENCE_SECONDS = 0; main.main()"
    screen, terminal = os.openpty()
    words = [sys.executable, "-c", impatient, "evaluate", GT, RESULTS, "--json"]
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Comparing boxes" in os.read(screen, 2**16)
    os.close(screen)
    os.close(terminal)
