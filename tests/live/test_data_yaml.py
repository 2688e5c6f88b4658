"""Each way to write a data.yaml gives the images and objects that Ultralytics' own loader finds."""

from pathlib import Path

import pytest
from ultralytics.data.dataset import YOLODataset
from ultralytics.data.utils import check_det_dataset

from cocobridge._core.options import InputOptions
from cocobridge._io.ground_truth import read_ground_truth
from tests.formats.text_samples import write, write_image
from tests.live.frameworks import stubs

stubs.quieten_ultralytics()

NAMES = "names: [cat, dog]"
LAYOUTS = {
    "plain": ["val: images/val", NAMES],
    "trailing slash": ["val: ./images/val/", NAMES],
    "absolute path": ["path: {root}/nested", "val: day/images", NAMES],
    "absolute split": ["val: {root}/nested/night/images", NAMES],
    "path from the working directory": ["path: set/nested", "val: day/images", NAMES],
    "null path": ["path: null", "val: images/val", "test: null", NAMES],
    "roboflow": ["val: ../nested/day/images", "nc: 2", NAMES],
    "validation": ["validation: images/val", NAMES],
    "nc alone": ["val: images/val", "nc: 2"],
    "names by number": ["val: images/val", "names: {{1: dog, '0': cat}}"],
    "several folders": ["val: [images/val, nested/day/images]", NAMES],
    "nested": ["val: nested", NAMES],
    "everything": ["val: mixed", NAMES],
    "beside": ["val: mixed/flat", NAMES],
    "linked": ["val: shortcut", NAMES],
    "list": ["val: lists/relative.txt", NAMES],
    "absolute list": ["val: absolute.txt", NAMES],
    "list from the working directory": ["val: working.txt", NAMES],
    "list and folder": ["val: [absolute.txt, nested/night/images]", NAMES],
    "list of another suffix": ["val: val.list", NAMES],
    "merged": ["shared: &shared", "  val: images/val", f"  {NAMES}", "<<: *shared"],
    "merged names": ["old: &old {{0: cat}}", "val: images/val", "names: {{<<: *old, 1: dog}}"],
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path.resolve() / "set"
    stems = ["images/val/a", "images/val/sub/b", "images/train/c", "nested/day/images/d", "nested/night/images/e"]
    stems += ["mixed/flat/f", "mixed/deep/images/g", "lists/images/h"]
    for count, stem in enumerate(stems, 1):
        write_image(root / f"{stem}.jpg")
        write(
            root / f"{stem.replace('images', 'labels')}.txt",
            *(f"{n % 2} 0.5 0.5 0.{n} 0.2" for n in range(1, count + 1)),
        )
    write_image(root / "images/val/empty.PNG")
    (root / "shortcut").symlink_to(root / "nested/day/images")
    write(root / "lists/relative.txt", "./images/h.jpg")
    write(root / "absolute.txt", f"{root}/images/val/a.jpg", f"{root}/images/train/c.jpg")
    write(root / "working.txt", "set/images/val/a.jpg")
    write(root / "val.list", "./images/val/a.jpg")
    monkeypatch.chdir(tmp_path)
    return root


@pytest.mark.parametrize("lines", LAYOUTS.values(), ids=LAYOUTS)
def test_the_loader_finds_the_same(root, lines, monkeypatch):
    monkeypatch.setattr("ultralytics.data.utils.check_font", lambda *_: None)
    file = write(root / "data.yaml", f"train: {root}/images/train", *(line.format(root=root) for line in lines))
    gt = read_ground_truth(file, InputOptions())
    data = check_det_dataset(str(file), autodownload=False)
    labels = YOLODataset(data["val"], data=data, augment=False).labels
    theirs = {Path(each["im_file"]).name: sorted(each["cls"].ravel().tolist()) for each in labels}
    ours = {Path(name).name: sorted(gt.label[gt.image == row]) for row, name in enumerate(gt.images.file_names)}
    assert (ours, gt.findings) == (theirs, ())
    assert gt.classes.names == tuple(data["names"][number].removeprefix("class_") for number in range(2))
