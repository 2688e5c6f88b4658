"""No output replaces an input or other work, and files that belong together are written together."""

import errno
import hashlib
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cocobridge as cb
from cocobridge._formats.io import output
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json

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
    assert (done.code, "saved run" in done.err, contents(tmp_path)) == (2, True, before)


def test_results_replace_no_data_set_but_each_replaces_its_own_kind(cli, files, tmp_path):
    other = write_json(tmp_path / "train.json", dataset([obj(BOX)], images=3))
    assert "holds a data set" in cli("convert", *files, "-o", other).err
    assert len(read_json(other)["images"]) == 3
    for _ in range(2):
        assert cli("convert", files[0], "-o", other).code == 0
        assert cli("convert", *files, "-o", tmp_path / "run.json").code == 0
        assert cli("evaluate", *files, "--csv", tmp_path / "table.txt").code == 0
        assert cli("runs", tmp_path, "--csv", tmp_path / "runs.csv").code == 0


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
