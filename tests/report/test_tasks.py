"""The report and the explorer of the tasks other than detection."""

import re

import numpy as np
import pytest
from PIL import Image

import cocobridge as cb
from cocobridge._tasks import TASKS
from tests.every_task.cases import inputs, options, samples, write_run, write_truth
from tests.every_task.test_new_task import EXAMPLE, TRUTH, losing
from tests.report.conftest import examples, rows, settled
from tests.report.pages import drawings, embedded, pixels
from tests.tasks.scenes import MAKERS

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def captions(tab):
    return settled(tab).locator("#tiles .caption b").all_inner_texts()


@pytest.mark.parametrize("task", MAKERS)
def test_every_metric_is_shown_and_the_worst_images_come_first(visit, task, tmp_path):
    truth = write_truth(task, tmp_path / "gt", samples(task, images=5))
    runs = [write_run(task, tmp_path / f"runs/{harm}", samples(task, harm, 5), truth) for harm in (0, 1)]
    written = cb.report(truth, runs, **options(task), resamples=0, output=tmp_path / "r.html")
    tab, result = settled(visit(written.output, width=390)), cb.evaluate(truth, runs[1], **options(task))
    shown = [float(cell.replace("∞", "inf")) if cell != "-" else None for cell in rows(tab, ".metrics")[1][1:]]
    assert shown == pytest.approx(list(result.metrics.values()), abs=6e-5)
    key = result._metric_set.per_unit_metric
    values = result.per_image.set_index("image")[key]
    assert values[captions(tab)].tolist() == sorted(values, reverse=key in ("abs_rel", "rank"))
    assert not re.search(r"\b(NaN|Infinity|inf|nan|undefined)\b", tab.inner_text("#images"))
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    if task in ("semantic", "panoptic", "depth", "restore"):
        assert tab.locator("#tiles > *").first.locator(".panes").count() == 2
    if task in ("points", "panoptic"):
        counts = result.per_image.set_index("image").loc[captions(tab)]
        tiles = tab.locator("#tiles > *").all()
        for look in ("tp", "fp", "fn"):
            drawn = [tile.locator(f".pane:not(.earlier) .shapes .{look}").count() for tile in tiles]
            assert drawn == counts[look].tolist()
        row = result.per_class.sort_values("fn").iloc[-1]
        tab.click(f"#classes a[href='#class={row.name}&type=fn']:visible")
        assert settled(tab).inner_text("#status").startswith(f"{row['fn']} ")


def test_a_new_task_has_both_pages(visit, monkeypatch, tmp_path):
    monkeypatch.setitem(TASKS, "follow", f"{EXAMPLE.__name__}:Follow")
    tab = settled(visit(cb.report(TRUTH, losing(1), task="follow", output=tmp_path / "r.html").output))
    assert rows(tab, ".metrics") == [["run", "0.8500", "30.0000", "2.0000"]]
    with cb.explore(TRUTH, losing(1), task="follow", browser=False) as explorer:
        assert captions(visit(explorer.url))[:2] == ["clip01", "clip03"]
        assert tab.inner_text("#status") == "20 sequences"
        tab.click("#tiles button")
        assert settled(tab).inner_text(".listed").split() == ["lost", "2", "frames", "10"]


def test_a_class_ranks_images_by_its_own_metric_and_a_confusion_by_its_pixels(visit):
    """Image b has more wrong pixels of car, but c has the lower IoU of it."""
    truth = {"a": [0, 1, 2, 2, 2, 2], "b": [2, 2, 2, 2, 2, 2], "c": [0, 0, 0, 1, 1, 2], "d": [0, 0, 0, 0, 0, 1]}
    found = truth | {"b": [0, 0, 0, 2, 2, 2], "c": [0, 0, 0, 1, 1, 0]}
    truth, found = ({name: np.repeat([row], 4, axis=0) for name, row in side.items()} for side in (truth, found))
    with cb.explore(truth, found, task="semantic", names=["sky", "road", "car"], browser=False) as explorer:
        tab = settled(visit(explorer.url))
        tab.click("#classes >> text=car")
        assert captions(tab) == ["c", "b", "a"]
        assert re.findall(r"IoU of car: (\S+)", tab.inner_text("#tiles")) == ["0.0000", "0.5000", "1.0000"]
        assert examples(tab, "type=fn") == 16
        tab.click("#confusions >> text=car taken for sky")
        assert captions(tab) == ["b", "c"]
        assert "12 pixels of car taken for sky" in tab.inner_text("#tiles .caption")
        tab.click("#tiles button")
        named = [pane.locator(".labels text").all_text_contents() for pane in settled(tab).locator(".stage svg").all()]
        assert named == [["car"], ["sky", "car"], ["car taken for sky"]]


def test_the_sample_has_the_worst_image_of_every_class(tmp_path):
    names = [f"class {number}" for number in range(70)]
    truth = {f"{number:03}": number % 70 for number in range(140)}
    for name in truth:
        Image.new("RGB", (1 + int(name), 9)).save(tmp_path / f"{name}.png")
    found = {name: np.eye(70)[label - (int(name) >= 70)] for name, label in truth.items()}
    given = {"task": "classify", "names": names, "image_dir": tmp_path, "allow": ["labels-off-by-one"]}
    page = cb.report(truth, found, **given, output=tmp_path / "r.html").output
    shown = {photo["size"][0] - 1 for photo in embedded(page, "photos")}
    assert shown >= set(range(70, 140))


def test_merged_instances_are_missed_and_false_segments(tmp_path):
    ids = np.repeat([[1, 2, 3, 4]], 4, axis=0)
    truth = {"a": (ids, [{"id": key, "category_id": int(key == 4)} for key in range(1, 5)])}
    found = {"a": (np.where(ids < 4, 1, 4), [{"id": 1, "category_id": 0}, {"id": 4, "category_id": 1}])}
    page = cb.report(truth, found, task="panoptic", names=["person", "sky"], output=tmp_path / "r.html").output
    listed = sorted((*shape["label"][:2], shape["reason"]) for shape in drawings(page)[0]["panes"][2]["shapes"])
    third = "IoU 0.33 with person"
    assert listed == [*[("FN", "person", third)] * 3, ("FP", "person", third), ("TP", "sky", "IoU 1.00")]
    as_stuff = {"names": ["road", "sky"], "things": [], "merge": "road,sky=scenery"}
    page = cb.report(truth, found, task="panoptic", **as_stuff, output=page).output
    assert [shape["label"][:2] for shape in drawings(page)[0]["panes"][2]["shapes"]] == [["TP", "scenery"]]


def test_the_true_point_that_is_drawn_as_missed_is_the_one_that_was_not_taken(tmp_path):
    truth = {"a": {"points": [[0.5, 0.5], [0.505, 0.5], [0.9, 0.5]]}}
    found = {"a": {"points": [[0.504, 0.5], [0.1, 0.5]], "scores": [0.9, 0.8]}}
    page = cb.report(truth, found, task="points", output=tmp_path / "r.html").output
    marks = [(shape["look"], shape["paths"][1]) for shape in drawings(page)[0]["panes"][0]["shapes"]]
    assert marks == [("tp", "M322.56 240h0"), ("fp", "M64 240h0"), ("fn", "M320 240h0"), ("fn", "M576 240h0")]


def test_no_two_classes_of_a_picture_share_a_colour(tmp_path):
    truth = {"a": np.random.default_rng(0).permutation(150).reshape(10, 15)}
    (drawn,) = drawings(cb.report(truth, truth, task="semantic", output=tmp_path / "r.html").output)
    assert len(np.unique(pixels(drawn["panes"][0]["layer"]).reshape(-1, 4), axis=0)) == 150


def test_sparse_depth_is_not_drawn_as_a_blank(tmp_path):
    depth = np.linspace(60, 4, 375)[:, None] * np.ones(1242)
    truth = depth * (np.random.default_rng(0).random(depth.shape) < 0.04)
    (drawn,) = drawings(cb.report({"a": truth}, {"a": depth}, task="depth", output=tmp_path / "r.html").output)
    for pane in drawn["panes"][1:]:
        assert (np.abs(pixels(pane["layer"])[..., :3].astype(int) - 40).max(axis=2) < 10).mean() < 0.1


def test_missing_and_damaged_photos_are_counted_over_all_images_and_noted_on_their_tiles(visit, tmp_path):
    truth, found = inputs("classify", samples("classify", images=70))
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (40, 40, 3), dtype=np.uint8))
    for name in list(truth)[1:-2]:
        noise.save(tmp_path / f"{name}.jpg")
    (tmp_path / "001.jpg").write_text("no photo")
    (tmp_path / "002.jpg").write_bytes((tmp_path / "002.jpg").read_bytes()[:-400])
    (tmp_path / "003.jpg").write_bytes((tmp_path / "003.jpg").read_bytes() + b"what a camera appended")
    given = options("classify") | {"image_dir": tmp_path}
    with cb.explore(truth, found, **given, browser=False) as explorer:
        tiles = settled(visit(explorer.url, "sort=order")).locator("#tiles .pane").all_inner_texts()
    assert tiles[:4] == ["The photo is missing.", *["The photo cannot be read."] * 2, ""]
    for each in (explorer, cb.report(truth, found, **given, output=tmp_path / "r.html")):
        (message,) = (warning.message for warning in each.warnings if warning.code == "photos-missing")
        assert re.search(r"for 5 of 70 images.*: 3, such as '000'.*read: 2, such as '001'", message)
