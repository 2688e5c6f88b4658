"""The page in headless Chromium."""

import io
import random
import shutil

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import cocobridge as cb
from tests.support import FIXTURES, dataset, det, obj, read_json

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
    pytest.mark.filterwarnings("ignore::cocobridge.InputWarning"),
]

STUDY = FIXTURES / "study"
GT = STUDY / "test.json"
RUNS = [STUDY / "detectron2/test/coco_instances_results.json", STUDY / "ultralytics/test/predictions.json"]
MARKUP = '</script><img src=x onerror="alert(1)">{{7*7}}$a_b$'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Open a page. The test fails if it asks for anything else, or if the console or a dialog has anything to say."""
    tab, events = browser.new_page(), []
    for kind in ("console", "pageerror", "dialog"):
        tab.on(kind, lambda event: events.append(str(event)))
    tab.on("request", lambda request: request.is_navigation_request() or events.append(request.url))

    def go(path, width=1280):
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto(path.as_uri())
        return tab

    yield go
    tab.close()
    assert not [event for event in events if not event.startswith("data:")]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    output = tmp_path_factory.mktemp("study") / "report.html"
    return cb.report(GT, RUNS, output=output, score_threshold=0.4321, iou_threshold=0.6, resamples=100).output


def rows(tab, selector):
    return tab.locator(f"{selector} tbody tr:visible").evaluate_all(
        "all => all.map(r => [...r.cells].map(c => c.textContent))"
    )


def spelt(counts):
    rates = (counts[key] for key in ("precision", "recall", "f1"))
    return [str(counts[key]) for key in ("tp", "fp", "fn")] + ["-" if rate is None else f"{rate:.3f}" for rate in rates]


def test_the_slider_counts_as_evaluate_does_at_every_position(visit, study):
    tab = visit(study)
    assert tab.inner_text("#score") == "0.4321"
    seen = tab.evaluate("""() => {
        const slider = document.querySelector("#slider"), choice = document.querySelector("#class");
        return Array.from({length: +slider.max + 1}, (_, position) => ["", "2"].map((label) => {
            [slider.value, choice.value] = [position, label];
            slider.dispatchEvent(new Event("input"));
            return [...document.querySelectorAll("#score, #counts td")].map((cell) => cell.textContent);
        }));
    }""")
    assert len(seen) == 102
    for (score, *pooled), (_, *third) in seen:
        results = [cb.evaluate(GT, run, score_threshold=float(score), iou_threshold=0.6).to_dict() for run in RUNS]
        assert pooled == [text for result in results for text in spelt(result["fixed"]["micro"])]
        assert third == [text for result in results for text in spelt(result["per_class"][2])]


def test_the_keyboard_moves_the_slider_and_its_line(visit, study):
    tab = visit(study)
    tab.press("#slider", "End")
    plot, line = (tab.locator(selector).first.bounding_box() for selector in (".plot", ".plot i"))
    assert (tab.inner_text("#score"), line["x"]) == ("1", pytest.approx(plot["x"] + plot["width"], abs=1))


def test_every_part_is_there(visit, study):
    tab = visit(study)
    charts = set(tab.locator("[data-chart]").evaluate_all("all => all.map(each => each.dataset.chart)"))
    assert charts >= {"ap_by_class", "pr_curve", "f1_by_threshold", "recall_by_false_alarms", "counts_by_score"}
    assert charts >= {"counts_by_class", "confusion", "error_types", "error_costs", "waterfall_AP"}
    stats = read_json(STUDY / "expected.json")["stats"]
    names = ("detectron2", "ultralytics")
    assert rows(tab, "#metrics") == [[name, *(f"{value:.3f}" for value in stats[name]["test"])] for name in names]
    assert "ranking-differs" in tab.inner_text("#summary")


def test_sorting_and_choosing_a_run(visit, study):
    tab = visit(study)
    tab.click("#classes button:has-text('ultralytics')")
    table = cb.evaluate(GT, RUNS[1]).per_class
    for heading, column, ascending in (("AP", "AP", False), ("AP", "AP", True), ("class", "name", True)):
        tab.locator(f"#classes th:visible >> text='{heading}'").click()
        assert [row[0] for row in rows(tab, "#classes")] == list(table.sort_values(column, ascending=ascending)["name"])


def test_boxes_lie_on_the_photo_as_it_is_turned(visit, tmp_path):
    photo, turned = Image.new("RGB", (400, 200)), Image.Exif()
    photo.paste((0, 0, 255), (40, 20, 140, 80))
    turned[274] = 6
    photo.rotate(90, expand=True).save(tmp_path / "img1.jpg", exif=turned)
    (tmp_path / "img2.jpg").write_bytes(b"not a photo")
    gt = dataset(
        [obj((40, 20, 100, 60)), obj((300, 100, 50, 50)), obj((0, 0, 9, 9), image=2)], images=3, size=(400, 200)
    )
    found = [det((300, 100, 50, 50), 0.9), det((200, 120, 40, 40), 0.8), det((200, 20, 40, 40), 0.1)]
    written = cb.report(gt, found, output=tmp_path / "report.html", image_dir=tmp_path)
    assert "photos-missing" in [warning.code for warning in written.warnings]

    tab = visit(written.output)
    assert tab.locator(".scene figcaption").all_inner_texts() == [
        "img1.jpg TP 1, FP 1, FN 1",
        "img2.jpg TP 0, FP 0, FN 1",
    ]
    for kind, colour in (("fn", (0, 0, 255)), ("fp", (0, 0, 0))):
        inside = Image.open(io.BytesIO(tab.locator(f"[data-image='img1.jpg'] rect.{kind}").screenshot())).convert("RGB")
        for share in (0.2, 0.8):
            assert inside.getpixel((int(inside.width * share), int(inside.height * share))) == pytest.approx(
                colour, abs=25
            )


@pytest.mark.parametrize("names", [["安全帽", MARKUP], [f"交通标志第{number}类" for number in range(80)]], ids=len)
def test_names_stay_text_and_nothing_overflows_a_phone(visit, tmp_path, names):
    chance = random.Random(0)
    objects = [obj((chance.uniform(0, 500), 50, 40, 40), 1 + i % len(names), 1 + i // 8) for i in range(160)]
    found = [
        det(o["bbox"], chance.random(), o["category_id"] if i % 5 else 1, o["image_id"]) for i, o in enumerate(objects)
    ]
    gt = dataset(objects, names, images=20)
    for image in gt["images"]:
        image["file_name"] += MARKUP
    tab = visit(cb.report(gt, {MARKUP: found, "乙": found[9:]}, output=tmp_path / "r.html", resamples=0).output, 360)
    assert [row[0] for row in rows(tab, "#classes")] == names
    assert (tab.inner_text("h1"), tab.locator("img").count()) == (f"{MARKUP}, 乙", 0)
    assert names[0] in tab.text_content("[data-chart=ap_by_class]")
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    cut_off = """all => all.filter((text) => {
        const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
        return inner.left < outer.left - 1 || inner.right > outer.right + 1;
    }).map((text) => text.textContent)"""
    assert tab.locator(".panel text").evaluate_all(cut_off) == []
