"""The page in headless Chromium."""

import random
import re

import pytest

import cocobridge as cb
from tests.report.conftest import rows, settled
from tests.support import FIXTURES, dataset, det, obj, read_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

STUDY = FIXTURES / "study"
GT = STUDY / "test.json"
RUNS = [STUDY / "detectron2/test/coco_instances_results.json", STUDY / "ultralytics/test/predictions.json"]
MARKUP = '</script><img src=x onerror="alert(1)">{{7*7}}$a_b$'


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    output = tmp_path_factory.mktemp("study") / "report.html"
    return cb.report(GT, RUNS, output=output, score_threshold=0.4321, iou_threshold=0.6, resamples=100).output


def spelt(counts):
    rates = (counts[key] for key in ("precision", "recall", "f1"))
    return [str(counts[key]) for key in ("tp", "fp", "fn")] + ["-" if rate is None else f"{rate:.3f}" for rate in rates]


def test_the_slider_counts_as_evaluate_does(visit, study):
    tab = settled(visit(study))
    assert rows(tab, "#counts")[0][1] == "0.4321"
    seen = tab.evaluate("""() => {
        const slider = document.querySelector("#slider"), choice = document.querySelector("#class");
        return Array.from({length: 1 + slider.max / 15}, (_, step) => ["", "2"].map((label) => {
            [slider.value, choice.value] = [15 * step, label];
            slider.dispatchEvent(new Event("input"));
            return [...document.querySelectorAll("#counts td")].map((cell) => cell.textContent);
        }));
    }""")
    assert len(seen) >= 7
    for pooled, third in seen:
        score = pooled[0]
        results = [cb.evaluate(GT, run, score_threshold=float(score), iou_threshold=0.6).to_dict() for run in RUNS]
        assert pooled == [text for result in results for text in (score, *spelt(result["fixed"]["micro"]))]
        assert third == [text for result in results for text in (score, *spelt(result["per_class"][2]))]
    for run, best in zip(RUNS, tab.locator(".best").all_inner_texts(), strict=True):
        f1, score = re.findall(r"\d\.\d+", best)
        assert f"{cb.evaluate(GT, run, score_threshold=float(score), iou_threshold=0.6).fixed.micro.f1:.3f}" == f1


def test_the_slider_knows_each_classs_threshold_and_scores_near_one(visit, tmp_path):
    boxes = [(60 * i, 0, 50, 50) for i in range(8)]
    gt = dataset([obj(box, 1 + i % 2) for i, box in enumerate(boxes)], ["a", "b"])
    found = [det(box, 0.991 + i / 1000, 1 + i % 2) for i, box in enumerate(boxes)]
    page = cb.report(gt, found, output=tmp_path / "r.html", score_threshold={"a": 0.9965, "b": 0.5}).output
    tab = settled(visit(page))
    assert rows(tab, "#counts")[0][1:5] == ["per class", "5", "0", "3"]
    curve = tab.get_attribute("[data-rate=recall] polyline", "points")
    tab.select_option("#class", label="a")
    assert rows(tab, "#counts")[0][1:5] == ["0.9965", "1", "0", "3"]
    assert tab.get_attribute("[data-rate=recall] polyline", "points") != curve
    tab.press("#slider", "End")
    tab.press("#slider", "ArrowLeft")
    assert rows(tab, "#counts")[0][1] == "0.998"
    for typed, found_above in (("0.995", "2"), ("0.99501", "1"), ("2", "0"), ("-1", "4")):
        tab.fill("#score", typed)
        assert rows(tab, "#counts")[0][1:3] == [typed, found_above]
    tab.click("#own")
    assert rows(tab, "#counts")[0][1] == "0.9965"


def test_a_class_without_errors_leads_to_its_true_positives(visit, tmp_path):
    box = (10, 10, 50, 50)
    gt = dataset([obj(box, 1, 1), obj(box, 2, 2)], ["found", "lost"], images=2)
    tab = settled(visit(cb.report(gt, [det(box, 0.9)], output=tmp_path / "r.html").output))
    tab.click("#classes table >> text=found")
    assert settled(tab).locator("#tiles .labels text").all_text_contents() == ["TP found 0.90"]


def test_every_part_is_there(visit, study):
    tab = settled(visit(study))
    charts = set(tab.locator("[data-chart]").evaluate_all("all => all.map(each => each.dataset.chart)"))
    assert charts >= {"ap_by_class", "pr_curve", "f1_by_threshold", "recall_by_false_alarms", "counts_by_score"}
    assert charts >= {"counts_by_class", "confusion", "error_types", "error_costs", "waterfall_AP", "reliability"}
    stats = read_json(STUDY / "expected.json")["stats"]
    names = ("detectron2", "ultralytics")
    expected = [[name, *(f"{value:.3f}" for value in stats[name]["test"])] for name in names]
    assert rows(tab, "[data-group=overall]") == expected
    assert "ranking-differs" in tab.inner_text("#summary")
    sliced = cb.evaluate(GT, RUNS[1], by="size", score_threshold=0.4321, iou_threshold=0.6, resamples=0).to_dict()
    expected = [[f"size={row['value']}", f"{row['fixed']['micro']['f1']:.3f}"] for row in sliced["slices"]]
    assert [[row[0], row[8]] for row in rows(tab, "#slices")][: len(expected)] == expected
    assert cb.audit(GT, RUNS[1]).suspects["evidence"][0] in rows(tab, "#labels")[0][1]
    assert "The AP60 that each type costs" in tab.inner_text("[data-chart=error_costs]")
    for row in (0, 3):
        tab.locator("#labels a:visible").nth(row).click()
        evidence = cb.audit(GT, RUNS[1]).suspects["evidence"][row]
        assert evidence in settled(tab).inner_text(".listed [aria-pressed=true]")
        assert tab.locator(".stage .chosen").count() > 0
        tab.keyboard.press("Escape")
    tab.click("#clear")
    tab.click("[data-chart=error_types] >> text=duplicate")
    types = cb.errors(GT, RUNS[1], score_threshold=0.4321, iou_threshold=0.6).types.set_index("type")
    assert settled(tab).inner_text("#status").startswith(f"{types['count']['duplicate']} example")


def test_one_choice_of_run_holds_throughout_and_any_is_the_baseline(visit, study):
    tab = settled(visit(study, "run=0"))
    tab.select_option("[name=run]", label="ultralytics")
    assert set(tab.locator("[data-run] > h3:visible").all_inner_texts()) == {"ultralytics"}
    table = cb.evaluate(GT, RUNS[1]).per_class
    for heading, column, ascending in (("AP", "AP", False), ("AP", "AP", True), ("class", "name", True)):
        tab.locator(f"#classes th:visible >> text='{heading}'").click()
        assert [row[0] for row in rows(tab, "#classes")] == list(table.sort_values(column, ascending=ascending)["name"])
    tab.select_option("[name=baseline]", label="ultralytics")
    back = cb.compare(GT, RUNS[::-1], resamples=100).differences.set_index("metric").loc["AP"]
    name, cell = rows(tab, ".differences")[0]
    assert (name, " ".join(cell.split())) == (
        "AP",
        f"{back.delta:+.3f} {back.verdict} {back.low:+.3f} to {back.high:+.3f}",
    )


OUTSIDE = """() => [...document.querySelectorAll("main *")].filter((each) =>
    !each.ownerSVGElement && each.getBoundingClientRect().right > innerWidth + 1
).map((each) => each.outerHTML.slice(0, 80)).slice(0, 3)"""


def test_many_classes_on_a_phone_in_the_dark_and_on_paper(visit, tmp_path):
    chance = random.Random(0)
    names = [MARKUP, *(f"交通标志 with a long name, no. {number}, that ends as the others do" for number in range(104))]
    objects = [obj((chance.uniform(0, 500), 50, 40, 40), 1 + i % len(names), 1 + i // 8) for i in range(120)]
    found = [
        det(o["bbox"], chance.random(), o["category_id"] if i % 7 else 1, o["image_id"]) for i, o in enumerate(objects)
    ]
    gt = dataset(objects, names, images=15)
    for image in gt["images"]:
        image["file_name"] += MARKUP
    written = cb.report(gt, {MARKUP: found, "乙": found[9:]}, output=tmp_path / "r.html", resamples=0)
    tab = settled(visit(written.output, width=390))
    assert [row[0] for row in rows(tab, "#classes")] == names
    assert (tab.inner_text("h1"), tab.locator("img").count()) == (f"{MARKUP}, 乙", 0)
    assert len(set(tab.locator("[data-chart=ap_by_class] a").all_text_contents()) & set(names)) == 100
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert {"wide", "more"} < set(tab.locator("#classes .scroll:visible").get_attribute("class").split())

    shown = settled(tab).evaluate("""async () => {
        const {tables} = await (await import("cocobridge/sources.js")).enclosed();
        return [...new Set(tables.objects.label)].length;
    }""")
    assert shown == len(names)
    tile = tab.locator("#tiles svg").first.bounding_box()
    assert tab.locator("#tiles .labels rect").first.bounding_box()["height"] == pytest.approx(15, abs=1)
    tab.click("#tiles button")
    assert settled(tab).locator(".stage svg").first.bounding_box()["width"] > 2 * tile["width"]
    tab.keyboard.press("Escape")

    matrix = tab.locator("div.matrix:visible")
    matrix.evaluate("(each) => each.scrollTo(900, 900)")
    frame, corner = matrix.bounding_box(), matrix.locator("thead th").first.bounding_box()
    assert (corner["x"], corner["y"]) == pytest.approx((frame["x"], frame["y"]), abs=1)
    assert matrix.locator("tbody th").nth(40).bounding_box()["x"] == pytest.approx(frame["x"], abs=1)
    tab.locator("figure.matrix input:visible").fill("no. 103,")
    assert matrix.locator("tbody th").all_inner_texts() == [names[104], "(background)"]
    assert matrix.get_by_title(f"actual {names[104]}, predicted ").count() > 0

    tab.emulate_media(color_scheme="dark")
    colours = [
        tab.locator(selector).first.evaluate(f"(each) => getComputedStyle(each).{style}")
        for selector, style in (("body", "backgroundColor"), (".plot text", "fill"))
    ]
    page, ink = (max(map(int, re.findall(r"\d+", each))) for each in colours)
    assert page < 50 < 150 < ink

    tab.locator("figure.matrix input:visible").fill("")
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 680, "height": 900})  # A4, less margins of 15 mm.
    assert tab.evaluate(OUTSIDE) == []
    assert "(background)" in tab.locator(".paper thead:visible").last.text_content()
