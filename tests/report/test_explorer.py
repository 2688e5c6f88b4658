"""The explorer in headless Chromium: what it counts and draws, against the row tables."""

import io
import random
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cocobridge as cb
from tests.report.conftest import examples, rows, settled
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


def test_counts_and_examples_follow_the_threshold_as_errors_does(visit, study):
    tab = settled(visit(study))
    tab.click("#matrix summary")
    for threshold in (0.05, 0.62):
        tab.fill("#score", str(threshold))
        tab.wait_for_url(re.compile(f"threshold={threshold}"))
        found = cb.errors(GT, NEW, score_threshold=threshold)
        micro, types = found.fixed.micro, dict(found.types[["type", "count"]].to_numpy())
        assert rows(tab, "#totals")[0][:3] == [str(micro.tp), str(micro.fp), str(micro.fn)]
        *listed, (_, low) = rows(tab, "#types")
        shown = {name.replace(" ", "_"): int(count) for name, count in listed}
        assert [examples(tab, f"type={name}") for name in shown] == list(shown.values())
        at_any_score = cb.errors(GT, NEW, score_threshold=0).types["count"].iloc[-1]
        assert int(low) == examples(tab, "type=under_threshold") == types["missed"] - at_any_score
        assert shown == types
        matrix = [[int(cell or 0) for cell in row[1:]] for row in rows(tab, "#matrix")]
        assert matrix == found.confusion.to_numpy().tolist()
    for (actual, predicted), count in np.ndenumerate(found.confusion.to_numpy()):
        assert not count or examples(tab, f"pair={actual}-{predicted}") == count
    assert examples(tab, "class=1") == found.per_class.loc[1, ["fp", "fn"]].sum()
    assert examples(tab, "type=fn") == found.per_class.loc[1, "fn"]
    assert rows(tab, "#types")[0] == ["wrong class", str(found.per_class.loc[1, "wrong_class"])]
    assert examples(tab, "type=fp&min=0.7&max=0.9") == len(
        found.detections.query("outcome == 'fp' & .7 <= score <= .9")
    )
    assert examples(tab, "suspect=any") == len(cb.audit(GT, NEW).suspects)
    changes = cb.compare(GT, [OLD, NEW], score_threshold=0.62, resamples=0).objects.loc[0]
    assert [examples(tab, f"change={name}") for name in ("fixed", "broke")] == [changes["gained"], changes["lost"]]
    broken = found.objects[cb.errors(GT, OLD, score_threshold=0.62).objects["outcome"] == "tp"]["type"].value_counts()
    assert len(broken) > 1
    assert {name: examples(tab, f"change=broke&type={name}") for name in broken.index} == broken.to_dict()

    tab.fill("#score", "")
    tab.press("#score", "ArrowUp")
    tab.wait_for_url(re.compile("threshold=0.51"))


def crowded():
    """Objects overlap so much that a slice changes who is matched with whom."""
    chance, objects, found = random.Random(1), [], []
    for image in range(1, 5):
        for _ in range(25):
            box = [chance.uniform(0, 30), chance.uniform(0, 30), chance.uniform(24, 44), chance.uniform(24, 44)]
            more = {"pose": chance.choice(["sits", "stands"]), "iscrowd": int(chance.random() < 0.04)}
            objects.append(obj(box, chance.choice([1, 1, 2]), image, **more))
            moved = [abs(side + chance.gauss(0, 5)) for side in box]
            found.append(det(moved, chance.random(), chance.choice([1, 1, 2]), image))
    gt = dataset(objects, ["cat", "dog"], images=4)
    for image in gt["images"]:
        image["time"] = "day" if image["id"] % 2 else "night"
    return gt, found


def test_every_slice_counts_as_where_does_on_crowded_data(visit, tmp_path):
    gt, found = crowded()
    with cb.explore(gt, found, browser=False) as explorer:
        tab = settled(visit(explorer.url, "threshold=0.3"))
        tab.click("#slices summary")
        tab.wait_for_selector("#slices table[aria-busy=false]")
        listed = {name: cells for name, *cells in rows(tab, "#slices")}
        assert {"size=small", "edge=inside", "pose=sits", "time=day"} < listed.keys()
        expected = {name: cb.errors(gt, found, score_threshold=0.3, where=name) for name in listed}
        for name, each in expected.items():
            micro, types = each.fixed.micro, dict(each.types[["type", "count"]].to_numpy())
            assert listed[name] == [str(micro.fp), str(micro.fn), f"{micro.recall:.3f}"]
            for kind, count in {"fp": micro.fp, "missed": types["missed"], "duplicate": types["duplicate"]}.items():
                assert examples(tab, f"slice={name}&type={kind}") == count, (name, kind)
    tab = settled(visit(cb.report(gt, found, score_threshold=0.3, output=tmp_path / "r.html").output))
    for name, each in expected.items():
        assert examples(tab, f"slice={name}") == each.fixed.micro.fp + each.fixed.micro.fn


def test_back_a_page_past_the_end_and_a_view_that_fails(browser, study):
    with browser.new_page() as tab:
        tab.goto(f"{study}#page=99")
        start, end, total = map(int, re.findall(r"\d+", settled(tab).inner_text("#place")))
        assert 1 < start <= end == total
        examples(tab, "type=fp")
        tab.click("#tiles button")
        settled(tab).keyboard.press("Escape")
        tab.wait_for_function("() => history.state.from.includes('page')")
        tab.go_back()
        assert "type=fp" not in tab.url
        tab.route("**/details/**", lambda route: route.abort())
        tab.select_option("[name=suspect]", "any")
        assert "cannot be shown" in settled(tab).inner_text("#status")
        assert (tab.is_disabled("#export"), tab.locator("#tiles > *").count()) == (True, 0)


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


TOUCHING = """() => [...document.querySelectorAll(".stage .labels g")].map((label) => {
    const line = document.querySelector(`.stage [data-item="${label.dataset.of}"] .line`);
    const plate = label.querySelector("rect").getBoundingClientRect(), length = line.getTotalLength();
    return Math.min(...Array.from({length: 400}, (_, step) => {
        const {x, y} = line.getPointAtLength(length * step / 400).matrixTransform(line.getScreenCTM());
        return Math.hypot(Math.max(plate.left - x, 0, x - plate.right), Math.max(plate.top - y, 0, y - plate.bottom));
    }));
})"""


def test_a_label_touches_its_own_shape_and_fits_the_picture(visit):
    """The corners of these diagonal boxes' upright boxes are far from them, and on their neighbours."""
    boxes = [(100 + 70 * step, 200, 260, 30, 45) for step in range(5)]
    names = [f"{'a long name ' * 9}{number}{' that ends alike' * 3}" for number in (1, 2)]
    gt = dataset([obj(box[:4]) | {"bbox": box} for box in boxes], names, size=(640, 480))
    found = [det(box, 0.87, 1 + step) for step, box in enumerate(boxes[:2])]
    with cb.explore(gt, found, iou_type="obb", browser=False) as explorer:
        tab = settled(visit(explorer.url, "open=0"))
        assert len(gaps := tab.evaluate(TOUCHING)) >= 4
        assert max(gaps) < 4
        drawn = tab.locator(".stage .shapes > g").evaluate_all("all => all.map((each) => each.classList[0])")
        assert drawn == ["tp", "fp", *["fn"] * 4]
        frame, label = tab.locator("#tiles svg").bounding_box(), tab.locator("#tiles .labels .fp")
        examples(tab, "type=fp")
        assert re.fullmatch("FP a long.*….*alike 0.87", label.text_content())
        assert label.bounding_box()["width"] <= frame["width"]


def test_keypoints_follow_their_categorys_skeleton(visit):
    gt = dataset([obj((10, 10, 80, 80), keypoints=[10, 10, 2, 50, 10, 2, 50, 90, 2, 0, 0, 0])])
    gt["categories"][0]["skeleton"] = [[1, 3], [3, 4]]
    with cb.explore(gt, [], iou_type="keypoints", sigmas=[0.1] * 4, browser=False) as explorer:
        tab = settled(visit(explorer.url))
        paths = [tab.get_attribute(f"#tiles .fn .{part}", "d") for part in ("line", "extent", "dots.halo")]
        assert paths == ["M10 10l40 80", "M10 10h40v80h-40z", "M10 10h0M50 10h0M50 90h0"]


def test_without_confusions_or_slices(visit):
    with cb.explore(dataset([obj((0, 0, 9, 9))]), [det((0, 0, 9, 9), 0.9)], by=None, browser=False) as explorer:
        assert rows(settled(visit(explorer.url)), "#confusions") == [["No class is taken for another."]]
