"""No output replaces an input or other work, and files that belong together are written together."""

import errno
import hashlib
import io
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image
from pycocotools.coco import COCO

import cocobridge as cb
from cocobridge._io.files import output
from tests.support import FIXTURES, dataset, det, needs_posix, obj, read_json, write_json
from tests.tasks.scenes import MAKERS, OPTIONS, scene

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

BOX = [10, 10, 20, 20]


@pytest.fixture
def files(tmp_path):
    return write_json(tmp_path / "gt.json", dataset([obj(BOX)])), write_json(tmp_path / "pred.json", [det(BOX, 0.9)])


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", ["run.json", "run.meta.json", "pred.json"])
def test_ground_truth_replaces_no_run(cli, files, tmp_path, name):
    cli("convert", *files, "-o", tmp_path / "run.json")
    before = contents(tmp_path)
    done = cli("convert", files[0], "-o", tmp_path / name)
    assert (done.code, contents(tmp_path)) == (2, before)


WRITERS = {
    "ground truth": "convert {gt} -o {out}.json",
    "results": "convert {gt} {pred} -o {out}.json",
    "corrected labels": "audit {gt} {pred} -o {out}.json",
    "calibrated results": "calibrate {gt} {pred} -o {out}.json",
    "map": "calibrate {gt} {pred} --save-map {out}.json",
    "table": "audit {gt} {pred} --csv {out}.json",
    "page": "report {gt} {pred} --resamples 0 -o {out}.html",
    "plot": "calibrate {gt} {pred} --plot {out}.png",
}
IN_JSON = [kind for kind, words in WRITERS.items() if words.endswith(".json")]


@pytest.fixture
def write(cli, files, tmp_path):
    """Write an output of this kind, under the name `out`."""
    return lambda kind: cli(
        *(w.format(gt=files[0], pred=files[1], out=tmp_path / "out") for w in WRITERS[kind].split())
    )


def image_bytes():
    Image.new("RGB", (9, 9)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


OWN_WORK = [
    json.dumps({"info": {}} | dataset([obj(BOX)], images=3)).encode(),
    json.dumps([det(BOX, 0.123)]).encode(),
    json.dumps({"annotations": [obj(BOX)]}).encode(),
    json.dumps({"scores": [0, 1], "calibrated": [0, 1]}).encode(),
    b"image,class,x1,y1,x2,y2\na.jpg,cat,1,2,3,4\n",
    "\ufeffimage_id,file_name,class,x,y,width,height\r\n1,a.jpg,cat,1,2,3,4\r\n".encode(),  # As Excel saves it.
    b'<!doctype html>\n<html lang="en"><title>My notes</title>',
    image_bytes(),
]


@pytest.mark.parametrize("kind", WRITERS)
def test_no_output_replaces_a_users_own_file(write, tmp_path, kind):
    for content in OWN_WORK:
        (tmp_path / f"out{Path(WRITERS[kind]).suffix}").write_bytes(content)
        before = contents(tmp_path)
        done = write(kind)
        assert (done.code, contents(tmp_path)) == (2, before), content


@pytest.mark.parametrize("kind", WRITERS)
def test_each_output_replaces_an_empty_file_and_its_own_kind_alone(write, files, tmp_path, kind):
    path = tmp_path / f"out{Path(WRITERS[kind]).suffix}"
    path.touch()
    assert write(kind).code == 0
    first, before = path.read_bytes(), contents(tmp_path)
    for other in (each for each in IN_JSON if each != kind and kind in IN_JSON):
        assert (write(other).code, contents(tmp_path)) == (2, before), other
    write_json(files[0], dataset([obj(BOX), obj([700, 0, 9, 9]), obj([99, 99, 9, 9])]))
    write_json(files[1], [det(BOX, 0.7), det([50, 50, 9, 9], 0.8)])
    assert write(kind).code == 0
    assert path.read_bytes() != first


@pytest.mark.parametrize("kind", ["ground truth", "corrected labels"])
def test_labels_that_were_edited_are_the_users_own(write, tmp_path, kind):
    path = tmp_path / "out.json"
    write(kind)
    path.write_bytes(edited := path.read_bytes().replace(b'"cat"', b'"cow"'))
    done = write(kind)
    assert (done.code, "edited since" in done.err, path.read_bytes()) == (2, True, edited)


def test_the_same_labels_without_a_seal_are_written_again(write, tmp_path):
    path = tmp_path / "out.json"
    write("ground truth")
    assert len(COCO(path).anns) == 1
    path.write_bytes(path.read_bytes().rstrip())
    assert write("ground truth").code == 0


def test_the_name_of_a_run_is_kept_for_it_even_without_its_results(write, tmp_path):
    write("results")
    (tmp_path / "out.json").unlink()
    assert [write(kind).code for kind in ("ground truth", "calibrated results", "map", "results")] == [2, 2, 2, 0]


def test_results_do_not_take_the_sidecar_of_another_task(write, tmp_path):
    write_json(tmp_path / "out.meta.json", {"sidecar_version": 1, "task": "classify", "task_options": {}})
    before = contents(tmp_path)
    assert (write("results").code, contents(tmp_path)) == (2, before)


def test_plots_replace_none_that_another_program_drew(cli, files, tmp_path):
    (tmp_path / "val").mkdir()
    Figure().savefig(tmp_path / "val/pr_curve.png", dpi=250)
    before = contents(tmp_path)
    done = cli("report", *files, "-o", tmp_path / "r.html", "--plots", tmp_path / "val")
    assert (done.code, "pr_curve.png would replace" in done.err, contents(tmp_path)) == (2, True, before)


def test_val_is_refused_before_the_model_runs(tmp_path):
    Image.new("RGB", (640, 480)).save(tmp_path / "img1.jpg")
    gt, other = write_json(tmp_path / "gt.json", dataset([obj(BOX)])), write_json(tmp_path / "b.json", [det(BOX, 0.5)])
    with pytest.raises(cb.OptionError, match="other work"):
        cb.val(lambda image: pytest.fail("The model ran."), gt, output=other)


def test_every_table_is_known_for_one_of_ours(cli, files, tmp_path):
    """Its columns may differ from one run to the next, so another table has to be able to replace it."""
    folder, other = tmp_path / "tables", write_json(tmp_path / "other.json", [det([50, 50, 9, 9], 0.9)])
    cli("convert", *files, "-o", tmp_path / "runs/a.json")
    for command in ("errors", "tune", "compare"):
        assert (
            cli(
                command, *files, *[other, "--resamples", 0] * (command == "compare"), "--csv-dir", folder / command
            ).code
            == 0
        )
    for command in ("evaluate", "audit"):
        assert cli(command, *files, "--csv", folder / f"{command}.csv").code == 0
    assert cli("runs", tmp_path / "runs", "--csv", folder / "runs.csv").code == 0
    assert cli("diff", *files, "--against", "voc12", "--csv", folder / "a.csv", "--flips", folder / "b.csv").code == 0
    for task in MAKERS:
        (truth, found), options = scene(task, images=3), {"task": task, **OPTIONS.get(task, {})}
        result, compared = (
            cb.evaluate(truth, found, **options),
            cb.compare(truth, {"a": found, "b": found}, resamples=0, **options),
        )
        main = result.per_image if task in ("depth", "restore") else result.per_class
        for number, table in enumerate([main, compared.runs, compared.differences]):
            output.write_csv(folder / f"{task}{number}.csv", table)
    for path in folder.rglob("*.csv"):
        output.write_csv(path, pd.DataFrame({"tp": [1]}))
        assert path.read_text(encoding="utf-8-sig").split() == ["tp", "1"]


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_a_page_of_any_task_is_replaced(files, tmp_path, task):
    inputs = files if task == "detect" else ({"a": 0}, {"a": [0.1, 0.9]})
    page = cb.report(*inputs, task=task, output=tmp_path / "page.html").output
    assert "PSNR" in cb.report(*scene("restore", images=2), task="restore", output=page).output.read_text()


@pytest.mark.parametrize("name", ["val.txt", "train.txt", "label", "image"])
def test_a_table_replaces_nothing_that_a_data_set_points_to(cli, tmp_path, name):
    root = Path(shutil.copytree(FIXTURES / "shapes/ultralytics/dataset", tmp_path / "set"))
    images = sorted(root.glob("images/val/*.jpg"))
    for split in ("train", "val"):
        (root / f"{split}.txt").write_text("".join(f"./images/val/{path.name}\n" for path in images))
    described = root / "data.yaml"
    described.write_text(described.read_text().replace("val: images/val", "val: val.txt"))
    target = {"label": next(root.glob("labels/val/*.txt")), "image": images[0]}.get(name, root / name)
    before = contents(root)
    done = cli("evaluate", described, FIXTURES / "shapes/ultralytics/val/predictions.json", "--csv", target)
    assert (done.code, "would replace input" in done.err, contents(root)) == (2, True, before)


def test_a_shard_is_an_input_under_any_name(files, tmp_path):
    shard = write_json(tmp_path / "rank1.json", [det([1, 1, 5, 5], 0.2)])
    os.link(shard, tmp_path / "out.json")
    with pytest.raises(cb.InputError, match=r"would replace input \(.*rank1"):
        cb.convert(files[0], [files[1], shard], output=tmp_path / "out.json")


def test_what_one_call_read_the_next_may_replace(files, tmp_path):
    run = cb.convert(*files, output=tmp_path / "run.json").output
    cb.convert(files[0], run, output=tmp_path / "copy.json")
    cb.convert(files[0], [det(BOX, 0.25)], output=run)
    assert read_json(run)[0]["score"] == 0.25


@pytest.mark.parametrize("name", ["run.json", "run.meta.json"])
@needs_posix
def test_a_read_only_file_stays_and_another_keeps_its_mode(cli, files, tmp_path, name):
    cli("convert", *files, "-o", tmp_path / "run.json")
    write_json(files[1], [det(BOX, 0.25)])
    (tmp_path / name).chmod(0o444)
    before = contents(tmp_path)
    done = cli("convert", *files, "-o", tmp_path / "run.json")
    assert (done.code, "read-only" in done.err, contents(tmp_path)) == (2, True, before)
    (tmp_path / name).chmod(0o600)
    assert cli("convert", *files, "-o", tmp_path / "run.json").code == 0
    assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("fault", ["refused", "renaming", "interrupted"])
def test_tables_are_all_old_or_all_new(cli, files, tmp_path, monkeypatch, fault):
    folder, rename = tmp_path / "tables", Path.replace
    cli("errors", *files, "--csv-dir", folder)
    write_json(files[1], [det([50, 50, 9, 9], 0.9)])
    (folder / "per_class.csv").unlink()

    def fail_last(draft, target):
        if target.name == "per_image.csv":
            raise KeyboardInterrupt if fault == "interrupted" else OSError(errno.EIO, os.strerror(errno.EIO))
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", fail_last)
    if fault == "refused":
        (folder / "per_image.csv").chmod(0o444)
    before = contents(folder)
    assert cli("errors", *files, "--csv-dir", folder).code == {"refused": 2, "renaming": 1, "interrupted": 130}[fault]
    assert contents(folder) == before


def test_a_kill_at_any_rename_leaves_no_results_beside_another_sidecar(cli, files, tmp_path, monkeypatch):
    """A copy of the folder after each rename is what a kill at that moment would leave."""
    folder, rename, left = tmp_path / "runs", os.replace, []

    def save(score, home=folder):
        cb.convert(files[0], [det(BOX, score)], output=home / "run.json", meta={"x_score": score})

    def rename_and_copy(draft, target):
        rename(draft, target)
        left.append(Path(shutil.copytree(folder, tmp_path / f"killed{len(left)}")))

    monkeypatch.setattr(output, "_LOCK_SECONDS", 0.05)
    save(0.25)
    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", rename_and_copy)
        save(0.75)
    assert len(left) >= 2
    for home in left:
        if (home / "run.json").exists():
            assert read_json(home / "run.meta.json")["settings"]["x_score"] == read_json(home / "run.json")[0]["score"]
        else:
            assert "run.json: no such file" in cli("runs", home).err
        save(0.5, home)
        assert read_json(home / "run.json")[0]["score"] == 0.5


def test_two_writers_leave_the_results_and_the_sidecar_of_one(files, tmp_path, monkeypatch):
    """The first to rename a file dawdles, long enough for the other to rename both of its own."""
    rename, renamed = Path.replace, []

    def dawdle(draft, target):
        rename(draft, target)
        renamed.append(target)
        time.sleep(0.5 if len(renamed) == 1 else 0)

    def write(score):
        cb.convert(files[0], [det(BOX, score)], output=tmp_path / "run.json", meta={"x_score": score})

    monkeypatch.setattr(Path, "replace", dawdle)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, [0.25, 0.75]))
    sidecar = read_json(tmp_path / "run.meta.json")
    assert sidecar["settings"]["x_score"] == read_json(tmp_path / "run.json")[0]["score"]
    assert sidecar["predictions"]["sha256"] == hashlib.sha256((tmp_path / "run.json").read_bytes()).hexdigest()
    assert not list(tmp_path.glob(".*"))


def test_the_lock_of_a_killed_writer_is_taken_over(files, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_LOCK_SECONDS", 0.05)
    (tmp_path / ".cocobridge-lock").mkdir()
    assert cb.convert(*files, output=tmp_path / "run.json").sidecar.is_file()
    assert not list(tmp_path.glob(".*"))


def test_a_dangling_link_is_no_empty_shard(cli, files, tmp_path):
    (tmp_path / "shards").mkdir()
    shutil.copy(files[1], tmp_path / "shards/rank0.json")
    (tmp_path / "shards/rank1.json").symlink_to(tmp_path / "gone.json")
    done = cli("evaluate", files[0], tmp_path / "shards")
    assert done.code in (3, 4)
    assert "rank1.json" in done.err
