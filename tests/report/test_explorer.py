"""The explorer in headless Chromium: what it counts and draws, against the row tables."""

import io
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cocobridge as cb
from tests.report.conftest import rows, settled
from tests.support import FIXTURES, dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

STUDY = FIXTURES / "study"
GT = STUDY / "test.json"
OLD, NEW = STUDY / "detectron2/test/coco_instances_results.json", STUDY / "ultralytics/test/predictions.json"
MARKUP = '=1+<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module")
def study():
    with cb.explore(GT, [OLD, NEW], browser=False) as explorer:
        yield explorer.url


def examples(tab, view):
    tab.evaluate("async (view) => (await import('cocobridge/view.js')).showExamples(view)", view)
    return int(settled(tab).inner_text("#status").split()[0])


def test_counts_and_examples_follow_the_threshold_as_errors_does(visit, study):
    tab = settled(visit(study))
    tab.click("#matrix summary")
    for threshold in (0.05, 0.62):
        tab.fill("#score", str(threshold))
        tab.wait_for_url(re.compile(f"threshold={threshold}"))
        found = cb.errors(GT, NEW, score_threshold=threshold)
        micro, types = found.fixed.micro, dict(found.types[["type", "count"]].to_numpy())
        assert rows(tab, "#totals")[0][:3] == [str(micro.tp), str(micro.fp), str(micro.fn)]
        shown = {name.replace(" ", "_"): int(count) for name, count in rows(tab, "#types")}
        assert [examples(tab, f"type={name}") for name in shown] == list(shown.values())
        shown["missed"] += shown.pop("under_threshold")
        assert shown == types
        matrix = [[int(cell or 0) for cell in row[1:]] for row in rows(tab, "#matrix")]
        assert matrix == found.confusion.to_numpy().tolist()
    for (actual, predicted), count in np.ndenumerate(found.confusion.to_numpy()):
        assert not count or examples(tab, f"pair={actual}-{predicted}") == count
    assert examples(tab, "class=1") == found.per_class.loc[1, ["fp", "fn"]].sum()
    assert examples(tab, "type=fp&min=0.7&max=0.9") == len(
        found.detections.query("outcome == 'fp' & .7 <= score <= .9")
    )
    assert examples(tab, "suspect=any") == len(cb.audit(GT, NEW).suspects)
    for where in ("size=medium", "aspect=tall"):
        part = cb.evaluate(GT, NEW, score_threshold=0.62, where=where).fixed.micro
        assert examples(tab, f"slice={where}") == part.fp + part.fn
    changes = cb.compare(GT, [OLD, NEW], score_threshold=0.62, resamples=0).objects.loc[0]
    assert [examples(tab, f"change={name}") for name in ("fixed", "broke")] == [changes["gained"], changes["lost"]]


def test_what_is_drawn_and_exported_is_in_the_row_tables(visit, study):
    tab = settled(visit(study))
    found = [cb.errors(GT, run) for run in (OLD, NEW)]
    tiles = tab.locator("#tiles button").evaluate_all("""all => all.map((tile) => [
        tile.querySelector(".caption b").textContent,
        [...tile.querySelectorAll(".shapes")].map((pane) => [...pane.children].map((shape) => {
            const {x, y, width, height} = shape.getBBox();
            return [+shape.dataset.item, shape.classList[0], [x, y, width, height]];
        })),
    ])""")
    assert len(tiles) == 24
    for name, panes in tiles:
        for drawn, tables in zip(panes, found, strict=True):
            detections = tables.detections.query(f"file_name == {name!r} & outcome != 'below_threshold'")
            objects = tables.objects.query(f"file_name == {name!r} & outcome != 'tp'")
            expected = pd.concat([detections, objects.set_index(~objects.index)])
            assert {item: look for item, look, _ in drawn} == expected["outcome"].to_dict()
            for item, _, box in drawn:
                assert box == pytest.approx(expected.loc[item, ["x", "y", "width", "height"]].tolist(), abs=1e-3)

    examples(tab, "type=fp&show=crops")
    false = found[1].detections.query("outcome == 'fp'")
    scores = [float(text.split()[-1]) for text in tab.locator("#tiles .caption b").all_inner_texts()]
    assert scores == pytest.approx(false["score"].nlargest(24).tolist(), abs=0.0051)
    with tab.expect_download() as download:
        tab.click("#export")
    columns = ["record", "file_name", "class", "outcome", "type", "score", "x", "overlap"]
    saved = pd.read_csv(download.value.path())[columns]
    pd.testing.assert_frame_equal(saved, false[columns].reset_index(drop=True), check_dtype=False, atol=1e-4)


def test_an_opened_photo_its_keys_and_its_address(visit, tmp_path):
    photo, turned = Image.new("RGB", (400, 200)), Image.Exif()
    photo.paste((0, 0, 255), (40, 20, 140, 120))
    turned[274] = 6
    photo.rotate(90, expand=True).save(tmp_path / "img1.jpg", exif=turned)
    photo.rotate(90, expand=True).save(tmp_path / "img2.jpg")
    names = [MARKUP, *(f"a very long name, no. {number}, that ends alike" for number in (1, 2))]
    gt = dataset([obj((40, 20, 100, 100)), obj((0, 0, 9, 9), image=2)], names, images=2, size=(400, 200))
    found = [det((220 + i, 60 + i, 80, 80), 0.9 - i / 100, 2 + i % 2) for i in range(6)]
    with cb.explore(gt, found, image_dir=tmp_path, browser=False) as explorer:
        tab = settled(visit(explorer.url))

        def press(key):
            tab.keyboard.press(key)
            return settled(tab)

        tab.focus("#tiles button")
        press("ArrowRight")
        assert "The photo is 200×400, but was annotated as 400×200." in press("Space").inner_text(".stage")  # noqa: RUF001
        shown = tab.locator(".stage image").bounding_box()
        assert shown["height"] == pytest.approx(2 * shown["width"], abs=2)
        assert press("ArrowLeft").inner_text("dialog .caption").split("\n") == ["img1.jpg", "TP 0, FP 6, FN 1"]
        labels = tab.locator(".stage .labels text").all_text_contents()
        assert {f"FN {names[0][:11]}…{names[0][-10:]}", f"FP {names[1]} 0.90", f"FP {names[2]} 0.89"} <= set(labels)
        plates = [each.bounding_box() for each in tab.locator(".stage .labels rect").all()]
        for a, b in combinations(plates, 2):
            sides = (("x", "width"), ("y", "height"))
            assert any(max(a[at], b[at]) >= min(a[at] + a[size], b[at] + b[size]) - 0.1 for at, size in sides)

        box = tab.locator(".stage .fn .line").bounding_box()
        tab.locator(".stage image").evaluate("(image) => image.decode()")
        assert press("Space").locator(".stage .shapes").is_hidden()
        pixels = np.array(Image.open(io.BytesIO(tab.screenshot(clip=box))).convert("RGB"))[20:-20, 20:-20]
        assert np.abs(pixels - [0, 0, 255]).max() < 40
        press("Space")
        assert press("+").locator(".stage .fn .line").bounding_box()["width"] > 1.4 * box["width"]
        zoomed = tab.locator(".stage .fn .line").bounding_box()
        tab.mouse.move(400, 400)
        tab.mouse.down()
        tab.mouse.move(460, 400, steps=2)
        tab.mouse.up()
        assert tab.locator(".stage .fn .line").bounding_box()["x"] == pytest.approx(zoomed["x"] + 60, abs=1)
        press("ArrowDown")
        press("ArrowDown")
        tab.reload()
        assert settled(tab).locator(".stage .chosen").get_attribute("data-item") == "1"
        assert press("Escape").locator("dialog").is_hidden()
        assert (tab.locator("img").count(), rows(tab, "#classes")[-1][0]) == (0, MARKUP)
        with tab.expect_download() as download:
            tab.click("#export")
        assert f"'{MARKUP}" in pd.read_csv(download.value.path())["class"].tolist()


def test_a_wrong_mask_is_drawn_as_a_mask(visit):
    corners = {"truth": [10, 10, 110, 10, 10, 110], "found": [110, 110, 110, 10, 10, 110]}
    truth, found = ({"segmentation": [polygon]} for polygon in corners.values())
    gt, box = dataset([obj((10, 10, 100, 100), **truth)]), (10, 10, 100, 100)
    with cb.explore(gt, [det(box, 0.9, **found)], iou_type="segm", browser=False) as explorer:
        inside = "(path) => [20, 100].map((at) => path.isPointInFill(new DOMPoint(at, at)))"
        tab = settled(visit(explorer.url))
        assert [tab.locator(f"#tiles .{look} .line").evaluate(inside) for look in ("fn", "fp")] == [
            [True, False],
            [False, True],
        ]


def test_label_maps_lead_from_a_confusion_to_its_images(visit):
    truth = {name: np.repeat([[0, 1, 2, 2]], 4, axis=0) for name in "abc"}
    found = {"a": truth["a"], "b": np.where(truth["b"] == 1, 0, truth["b"]), "c": truth["c"] * 0}
    with cb.explore(truth, found, task="semantic", names=["sky", "road", "car"], browser=False) as explorer:
        tab = settled(visit(explorer.url))
        assert tab.locator("#tiles .caption b").all_inner_texts() == ["c", "b", "a"]
        tab.click("text=car taken for sky")
        assert re.fullmatch(r"c\s+mIoU 0.0833, 8 as asked", settled(tab).inner_text("#tiles .caption"))
        tab.click("#tiles button")
        named = [pane.locator(".labels text").all_text_contents() for pane in settled(tab).locator(".stage svg").all()]
        assert named == [["car", "sky", "road"], ["sky"], []]
