"""The pages' views of a tracker's switches, of `drift`, and of the counts."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cocobridge as cb
from tests.report.conftest import examples, settled
from tests.report.pages import drawings, pixels
from tests.support import dataset, det, obj, write_json
from tests.tasks.files import write
from tests.tasks.tracks import save_kitti

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def test_a_switch_is_shown_on_the_frame_of_the_last_match_and_on_its_own(tmp_path):
    """The object is lost in frame 3, and comes back under another id. Each frame is as bright as its number says."""
    places = {frame: f"{100 + 10 * frame},100,40,60" for frame in range(1, 6)}
    write(tmp_path / "gt/walk/gt/gt.txt", "".join(f"{frame},1,{box},1,1,1\n" for frame, box in places.items()))
    ids = {1: 7, 2: 7, 4: 9, 5: 9}
    write(tmp_path / "run/walk.txt", "".join(f"{frame},{ids[frame]},{places[frame]},1,-1,-1,-1\n" for frame in ids))
    (tmp_path / "gt/walk/img1").mkdir()
    for frame in places:
        Image.new("L", (400, 300), 40 * frame).save(tmp_path / f"gt/walk/img1/{frame:06}.jpg")
    (drawn,) = drawings(cb.report(tmp_path / "gt", tmp_path / "run", task="track", output=tmp_path / "r.html").output)
    assert [pane["title"] for pane in drawn["panes"]] == ["Before: frame 2", "After: frame 4"]
    assert [pixels(pane["layer"])[9, 9, 0] for pane in drawn["panes"]] == pytest.approx([80, 160], abs=2)
    for pane, expected in zip(drawn["panes"], ("7", "9"), strict=True):
        true, found = pane["shapes"]
        assert (true["label"][1], found["label"][1], true["box"][2:]) == ("1", expected, [40, 60])
        assert true["box"] == found["box"]


def test_the_explorer_lists_every_switch_by_sequence_and_class(visit, tmp_path):
    files = save_kitti(tmp_path, range(3), harm=0.5)
    switches = cb.evaluate(*files, task="track").tables["switches"]
    with cb.explore(*files, task="track", browser=False) as explorer:
        tab = settled(visit(explorer.url))
        assert tab.inner_text("#status") == f"{len(switches)} switches"
        name = switches["sequence"].iloc[-1]
        assert examples(tab, f"slice=file_name={name}") == (switches["sequence"] == name).sum() < len(switches)
        assert examples(tab, "class=0") == (switches["class"] == "car").sum() > 0


def test_a_comparison_of_trackers_has_too_few_sequences_and_not_images(tmp_path):
    truth, good = save_kitti(tmp_path / "good", range(3), harm=0.1)
    _, bad = save_kitti(tmp_path / "bad", range(3), harm=0.5)
    written = cb.report(truth, {"good": good, "bad": bad}, task="track", output=tmp_path / "r.html", resamples=100)
    assert set(re.findall(r"too few (\w+)", written.output.read_text(encoding="utf-8"))) == {"sequences"}


def test_drift_shows_both_sides_with_the_worst_first(visit, cli, tmp_path):
    box, moved = (10, 10, 100, 100), (30, 10, 100, 100)
    old = [det(box, 0.9, 1, image) for image in range(1, 6)]
    new = [det(box, 0.9, 1, 1), det(box, 0.88, 1, 2), det(moved, 0.9, 1, 3), det(box, 0.8, 2, 4), det(box, 0.95, 1, 6)]
    gt = write_json(tmp_path / "gt.json", dataset([], ["cat", "dog"], images=6))
    files = write_json(tmp_path / "old.json", old), write_json(tmp_path / "new.json", new)
    assert cli("drift", *files, "--ground-truth", gt, "--report", tmp_path / "r.html").code == 0
    tab = settled(visit(tmp_path / "r.html"))
    assert tab.locator("#tiles .caption b").all_inner_texts() == [f"img{image}.jpg" for image in (6, 4, 5, 3, 2)]
    labels = "all => all.map((pane) => pane.querySelector('.labels').textContent)"
    assert tab.locator("#tiles .pane").evaluate_all(labels)[:6] == [
        *("", "appeared cat 0.95"),
        *("cat 0.90", "dog 0.80"),
        *("vanished cat 0.90", ""),
    ]
    assert examples(tab, "class=1") == examples(tab, "class=&type=moved") == 1
    assert tab.locator("#tiles .line").evaluate_all("all => all.map((each) => each.getBBox().x)") == [10, 30]
    with tab.expect_download() as download:
        tab.click("#export")
    assert pd.read_csv(download.value.path())[["change", "new_x"]].to_numpy().tolist() == [["moved", 30]]
    with pytest.raises(cb.OptionError, match="takes only"):
        cb.report(cb.drift(*files), by="size", output=tmp_path / "r.html")


def test_a_drift_without_changes_or_without_boxes_has_a_page(tmp_path):
    same = cb.drift([det((1, 1, 9, 9), 0.9)], [det((1, 1, 9, 9), 0.9)])
    assert "0 changes in all" in cb.report(same, output=tmp_path / "r.html").output.read_text(encoding="utf-8")
    ranked = cb.drift({"a": [0.1, 0.9], "b": [0.6, 0.4]}, {"a": [0.7, 0.3], "b": [0.6, 0.4]}, task="classify")
    assert len(drawings(cb.report(ranked, output=tmp_path / "r.html").output)) == 1


@pytest.mark.parametrize("task", ["detect", "points"])
def test_predicted_counts_are_plotted_against_true_ones(task, tmp_path):
    counts = [(2, 3), (2, 3), (1, 0), (4, 4)]
    if task == "detect":
        boxes = [(60 * place, 0, 50, 50) for place in range(4)]
        truth = [obj(box, 1, image) for image, (true, _) in enumerate(counts, 1) for box in boxes[:true]]
        found = [det(box, 0.9, 1, image) for image, (_, seen) in enumerate(counts, 1) for box in boxes[:seen]]
        given = dataset(truth, images=4), [*found, det(boxes[0], 0.1, 1, 3)]
    else:
        points = np.linspace(0.1, 0.9, 8).reshape(4, 2)
        given = [{str(at): {"points": points[: each[side]]} for at, each in enumerate(counts)} for side in (0, 1)]
    plots = {"plots": tmp_path / "plots"} if task == "points" else {}
    written = cb.report(*given, task=task, output=tmp_path / "r.html", **plots)
    page = written.output.read_text(encoding="utf-8")
    chart = json.loads(re.search(r'"predicted_counts">.*?json">(.*?)</script>', page, re.DOTALL)[1])
    ((name, _, true, predicted, images),) = chart["series"]
    assert list(zip(true, predicted, images, strict=True)) == [(1, 0, 1), (2, 3, 2), (4, 4, 1)]
    assert name == "run: MAE 0.75, RMSE 0.87, bias 0.25"
    assert ("predicted_counts.png" in [path.name for path in written.plots]) == bool(plots)
