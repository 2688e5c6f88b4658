"""A file name cannot bring a photo from outside the folder of the images into a page or a copy."""

import base64
import io
import json
import re
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from PIL import Image

import cocobridge as cb
from tests.support import dataset, det, obj, write_json
from tests.tasks.files import codes, write

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

BOX = (1, 1, 9, 9)
WIDTHS = {"images/a.jpg": 20, "store/linked/b.jpg": 21, "store/c.jpg": 22, "images/day/d.jpg": 23}
PRIVATE = {"private/secret.jpg": 30, "store/beside.jpg": 31, "images-old/old.jpg": 32}
"""A photo is known by its width."""
INSIDE = ["a.jpg", "night/b.jpg", "c.jpg", "{root}/images/day/../day/d.jpg"]
OUTSIDE = [
    "../private/secret.jpg",
    "..\\private\\secret.jpg",
    "day/../../private/secret.jpg",
    "{root}/private/secret.jpg",
    "{root}/images/../private/secret.jpg",
    "{root}/images-old/old.jpg",
    "night/../beside.jpg",
]


@pytest.fixture
def root(tmp_path):
    for name, width in (WIDTHS | PRIVATE).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (width, 20)).save(tmp_path / name)
    (tmp_path / "images/night").symlink_to(tmp_path / "store/linked")
    (tmp_path / "images/c.jpg").symlink_to(tmp_path / "store/c.jpg")
    (tmp_path / "alias").symlink_to(tmp_path / "images")
    return tmp_path


def files(root, names):
    numbers = range(1, len(names) + 1)
    gt = dataset([obj(BOX, image=number) for number in numbers], images=len(names), size=(20, 20))
    for image, name in zip(gt["images"], names, strict=True):
        image["file_name"] = name.format(root=root)
    return write_json(root / "gt.json", gt), [det(BOX, 0.3, image=number) for number in numbers]


def widths_in(text):
    return {
        Image.open(io.BytesIO(base64.b64decode(data))).width for data in re.findall(r"jpeg;base64,([\w+/=]+)", text)
    }


def fetch(url):
    try:
        with build_opener(ProxyHandler({})).open(url) as response:
            return response.read()
    except HTTPError as error:
        error.close()
        return None


def test_a_report_holds_only_photos_of_the_folder(root):
    page = cb.report(*files(root, INSIDE + OUTSIDE), image_dir=root / "images", output=root / "r.html", resamples=0)
    assert widths_in(page.output.read_text()) == set(WIDTHS.values())
    (told,) = (each.message for each in page.warnings if each.code == "photos-outside")
    assert "7 images, such as '../private/secret.jpg'" in told


@pytest.mark.parametrize("folder", ["images", "alias", "private/../images"])
def test_the_explorer_serves_only_photos_of_the_folder(root, monkeypatch, folder):
    monkeypatch.chdir(root)
    with cb.explore(*files(root, INSIDE + OUTSIDE), image_dir=folder, browser=False) as page:
        photos = [fetch(f"{page.url}photos/{number}/small") for number in range(len(INSIDE + OUTSIDE))]
    assert [photo and Image.open(io.BytesIO(photo)).width for photo in photos] == [*WIDTHS.values(), *[None] * 7]
    assert "photos-outside" in codes(page)


def test_the_usual_folder_is_not_left_either(root):
    with cb.explore(*files(root, ["a.jpg", "../images/c.jpg", OUTSIDE[0], OUTSIDE[3]]), browser=False) as page:
        sizes = [fetch(f"{page.url}photos/{number}/size") for number in range(4)]
    assert [json.loads(size).get("size", [None])[0] for size in sizes] == [20, 22, None, None]


@pytest.mark.parametrize("to", ["yolo", "voc", "dota"])
def test_convert_copies_only_photos_of_the_folder(root, to):
    gt, _ = files(root, [*INSIDE, OUTSIDE[0], *OUTSIDE[-2:]])
    assert "photos-outside" in codes(cb.convert(gt, to=to, image_dir=root / "images", output=root / "out"))
    assert sorted(Image.open(path).width for path in (root / "out").rglob("*.jpg")) == list(WIDTHS.values())


@pytest.mark.parametrize("task", ["detect", "points"])
def test_a_list_of_images_does_not_lead_out_of_the_folder(root, task):
    write(root / "val.txt", "./images/a.jpg\n./images/../private/secret.jpg\n")
    for name in ("labels/a.txt", "private/secret.txt"):
        write(root / name, "0 0.5 0.5 0.2 0.2")
    data = write(root / "data.yaml", "val: val.txt\nnames: [cat]")
    found = [] if task == "detect" else {name: [[9, 9]] for name in ("a", "secret")}
    page = cb.report(data, found, task=task, image_dir=root / "images", output=root / "r.html", resamples=0)
    assert "photos-outside" in codes(page)
    if task == "detect":
        assert widths_in(page.output.read_text()) == {20}


def test_another_task_shows_only_photos_of_the_folder(root):
    names = [name.format(root=root) for name in ("a.jpg", OUTSIDE[0], OUTSIDE[-2])]
    inputs = dict.fromkeys(names, 0), {name: [0.1, 0.9] for name in names}
    page = cb.report(*inputs, task="classify", image_dir=root / "images", output=root / "r.html")
    assert page.output.read_text().count("data:image/jpeg") == 1
    with cb.explore(*inputs, task="classify", image_dir=root / "images", browser=False) as served:
        photos = [fetch(f"{served.url}photos/{number}/small") for number in range(3)]
    assert sum(photo is not None for photo in photos) == 1


def test_a_model_runs_on_photos_that_are_named_in_full(root):
    """Detectron2's and FiftyOne's exports name them so."""
    gt, _ = files(root, ["{root}/images/a.jpg"])
    (root / "far/away").mkdir(parents=True)
    found = {"boxes": [[1, 1, 10, 10]], "scores": [0.9], "labels": [1]}
    result = cb.val(lambda image: found, gt.rename(root / "far/away/gt.json"), output=root / "run.json")
    assert result.fixed.micro.tp == 1
