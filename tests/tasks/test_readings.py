"""What the files themselves say is read so, with a note. An array's shape is never guessed."""

import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from tests.report.pages import drawings, pixels
from tests.tasks.files import codes, noted, photos
from tests.tasks.scenes import scene

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

TRUE, FOUND = np.array([[0, 0, 1, 1]]), np.array([[0, 1, 1, 1]])
MIOU = (1 / 2 + 2 / 3) / 2


@pytest.mark.parametrize("options", [{}, {"names": ["ground", "crack"]}, {"ignore_index": -1}])
@pytest.mark.parametrize("whites", [(255, 1), (1, 255), (255, 255)])
def test_black_and_white_masks_are_two_classes(whites, options):
    inputs = TRUE * whites[0], FOUND * whites[1]
    result = cb.evaluate(*inputs, task="semantic", **options)
    assert (result.metrics["mIoU"], noted(result), codes(result)) == (pytest.approx(MIOU), ["binary-masks"], [])
    stated = cb.evaluate(*inputs, task="semantic", binary=True, **options)
    assert (stated.metrics, noted(stated), codes(stated)) == (result.metrics, [], [])


@pytest.mark.parametrize(
    "options", [{"binary": False}, {"allow": ["binary-masks"]}, {"ignore_index": 255}, {"rules": "mmseg"}]
)
def test_255_stays_void_on_request(options):
    result = cb.evaluate(TRUE * 255, FOUND, task="semantic", **options)
    assert (result.per_image["pixels"][0], noted(result), codes(result)) == (2, [], ["binary-masks"])


def test_names_may_call_255_a_class():
    result = cb.evaluate(TRUE * 255, FOUND * 255, task="semantic", names={0: "ground", 255: "crack"})
    assert result.metrics["mIoU"] == pytest.approx(MIOU)


@pytest.mark.parametrize("other", [1, 2])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_one_image_with_another_class_makes_255_void_in_all(other, order):
    images = [(TRUE * 255, FOUND * 0), (TRUE * other, FOUND * other)]
    evaluator, worker = cb.Evaluator(task="semantic"), cb.Evaluator(task="semantic")
    for each, row in zip((evaluator, worker), order, strict=True):
        each.update([images[row][1]], [images[row][0]])
        assert noted(each.compute()) == ["binary-masks"] * (row == 0)
    evaluator.merge(worker)
    for result in (evaluator.compute(), cb.evaluate(*map(list, zip(*images, strict=True)), task="semantic")):
        assert (result.metrics["mIoU"], noted(result), codes(result)) == (pytest.approx((3 / 4 + 2 / 3) / 2), [], [])


def test_255_is_void_beside_listed_classes_and_white_in_predictions_beside_void():
    assert cb.evaluate(TRUE * 255, FOUND * 0, task="semantic", names=["a", "b", "c"]).per_image["pixels"][0] == 2
    result = cb.evaluate(np.array([[0, 0, 1, 1, 255]]), np.array([[0, 255, 255, 255, 0]]), task="semantic")
    assert result.metrics["mIoU"] == pytest.approx(MIOU)


def test_the_page_draws_white_as_class_1(tmp_path):
    def pictures(white):
        page = cb.report({"a": TRUE * white}, {"a": FOUND * white}, task="semantic", output=tmp_path / f"{white}.html")
        return [pane["layer"] for pane in drawings(page.output)[0]["panes"]]

    assert (pixels(pictures(255)[-1])[0, :, 3] > 0).tolist() == [False, True, False, False]
    assert pictures(255) == pictures(1)


SPELT = {
    "labels": lambda _: (["Tabby cat", "Dog", "dog"], ["tabby_cat", "dog", "DOG"], {}),
    "columns": lambda _: (["Cat", "Dog", "dog"], pd.DataFrame({"cat": [1, 0, 0], "dog": [0, 1, 1]}), {}),
    "names": lambda _: (["Cat", "Dog", "dog"], np.eye(2)[[0, 1, 1]], {"names": ["cat", "dog"]}),
    "folders": lambda at: (photos(at, ["train/cat/1", "train/dog/1", "val/Cat/1", "val/Dog/1"]), np.eye(2), {}),
}


@pytest.mark.parametrize("form", SPELT)
def test_class_names_in_another_case_are_one_class(form, tmp_path):
    truth, found, options = SPELT[form](tmp_path)
    result = cb.evaluate(truth, found, task="classify", **options)
    assert (result.metrics["f1"], len(result.per_class), noted(result), codes(result)) == (
        1,
        2,
        ["class-spellings"],
        [],
    )


def test_spellings_are_joined_across_batches_and_runs():
    evaluator = cb.Evaluator(task="classify")
    for found, true in (("cat", "dog"), ("cat", "Cat"), ("Dog", "dog")):
        evaluator.update([found], [true])
    assert evaluator.compute().metrics["accuracy_top1"] == pytest.approx(2 / 3)
    runs = {"one": ["Cat", "Dog"], "other": ["cat", "dog"]}
    assert cb.compare(["Cat", "Dog"], runs, task="classify", max_drop=0, resamples=0).passed


def test_single_letters_and_classes_that_a_list_tells_apart_stay_apart():
    assert cb.evaluate(["a", "A"], ["a", "a"], task="classify").metrics["accuracy_top1"] == 0.5
    scores = pd.DataFrame({"Cardigan": [1, 1], "cardigan": [0, 0]})
    result = cb.evaluate(["Cardigan", "cardigan"], scores, task="classify")
    assert (result.metrics["accuracy_top1"], noted(result)) == (0.5, [])
    result = cb.evaluate(["Cat", "dog"], ["cat", "dog"], task="classify", allow=["class-spellings"])
    assert (result.metrics["accuracy_top1"], codes(result)) == (0.5, ["class-spellings"])


def test_the_class_names_of_points_may_differ_in_case():
    truth = pd.DataFrame({"image": "a", "x": [0.1, 0.5], "y": 0.5, "class": ["Bee", "bee"]})
    result = cb.evaluate(truth, truth.assign(score=1, **{"class": "BEE"}), task="points")
    assert (result.metrics["f1"], len(result.per_class), noted(result)) == (1, 1, ["class-spellings"])


def with_a_wrong_area():
    """The segment has 4 pixels and states 5, so a perfect prediction has an IoU of 1, or of 4 / 5."""
    ids, info = np.ones((2, 2), int), {"id": 1, "category_id": 1}
    return [(ids, [info | {"area": 5}])], [(ids, [info])]


@pytest.mark.parametrize(
    ("options", "quality", "notes", "warnings"),
    [
        ({}, 1, ["area-differs"], []),
        ({"recompute_area": True}, 1, [], []),
        ({"rules": "libreyolo"}, 1, [], []),
        ({"recompute_area": False}, 0.8, [], ["area-differs"]),
        ({"rules": "panopticapi"}, 0.8, [], ["area-differs"]),
        ({"rules": "libreyolo", "recompute_area": False}, 0.8, [], ["area-differs"]),
        ({"allow": ["area-differs"]}, 0.8, [], ["area-differs"]),
    ],
)
def test_an_area_that_contradicts_its_map_is_counted(options, quality, notes, warnings):
    result = cb.evaluate(*with_a_wrong_area(), task="panoptic", **options)
    assert (result.metrics["PQ"], noted(result), codes(result)) == (quality, notes, warnings)


def test_diff_shows_what_the_stated_area_costs():
    steps = cb.diff(*with_a_wrong_area(), task="panoptic", against="panopticapi").waterfall.set_index("metric")
    assert steps.loc["PQ", ["cause", "delta"]].tolist() == ["recompute-area", pytest.approx(-0.2)]


def one_exact_image():
    grey = np.full((12, 12), 100, np.uint8)
    return [grey * 0, grey], [grey * 0, grey + 10]


EARLIER = {
    "true masks": ("semantic", lambda: (TRUE * 255, FOUND), {"binary": False}),
    "predicted masks": ("semantic", lambda: (TRUE, FOUND * 255), {"binary": False}),
    "areas": ("panoptic", with_a_wrong_area, {"recompute_area": False}),
    "spellings": ("classify", lambda: (["Cat", "cat"], ["cat", "cat"]), {"allow": ["class-spellings"]}),
    "exact images": ("restore", one_exact_image, {"rules": "basicsr"}),
}


@pytest.mark.parametrize("case", EARLIER)
def test_a_baseline_from_before_the_notes_is_refused_with_the_options_for_its_reading(case):
    task, make, as_it_was = EARLIER[case]
    saved = cb.evaluate(*make(), task=task, **as_it_was).to_dict()
    del saved["notes"]
    with pytest.raises(cb.InputError, match="a different reading") as refusal:
        cb.evaluate(*make(), task=task, baseline=saved, max_drop=0.01)
    cb.assert_matches_baseline(cb.evaluate(*make(), task=task, **refusal.value.fix), saved)
    cb.assert_matches_baseline(cb.evaluate(*make(), task=task), cb.evaluate(*make(), task=task).to_dict())


GREYS = np.full((3, 12, 16), 100, np.uint8)
RESTORED = GREYS + np.array([1, 10, 100], np.uint8)[:, None, None]
AS_THREE = 20 * np.log10(255 / 10)
AS_ONE = 10 * np.log10(255**2 / np.mean([1, 10**2, 100**2]))


def test_three_planes_on_both_sides_are_refused():
    with pytest.raises(cb.InputError, match="one RGB image or three grey ones"):
        cb.evaluate(GREYS, RESTORED, task="restore")
    with pytest.raises(cb.InputError, match="one RGB image or three grey ones"):
        cb.Evaluator(task="restore").update(RESTORED, GREYS)


@pytest.mark.parametrize(
    ("truth", "found", "psnr"),
    [
        (list(GREYS), RESTORED, AS_THREE),
        (GREYS, list(RESTORED), AS_THREE),
        (GREYS, RESTORED[:, None], AS_THREE),
        (GREYS[..., None], RESTORED, AS_THREE),
        ([GREYS], RESTORED, AS_ONE),
        (GREYS, RESTORED[None], AS_ONE),
        (GREYS, RESTORED.transpose(1, 2, 0), AS_ONE),
        (GREYS[[0, 1, 2, 0]], RESTORED[[0, 1, 2, 1]], AS_THREE),
        (GREYS[:1], RESTORED[1:2], AS_THREE),
        (GREYS[0, ..., None], RESTORED[1, ..., None], AS_THREE),
    ],
)
def test_either_side_may_say_how_many_images_there_are(truth, found, psnr):
    assert cb.evaluate(truth, found, task="restore").metrics["PSNR"] == pytest.approx(psnr)


def test_ids_or_earlier_batches_say_so_too():
    for ids, psnr in (([4, 5, 6], AS_THREE), ([4], AS_ONE)):
        evaluator = cb.Evaluator(task="restore")
        evaluator.update(RESTORED, GREYS, image_ids=ids)
        assert evaluator.compute().metrics["PSNR"] == pytest.approx(psnr)
    evaluator = cb.Evaluator(task="restore")
    evaluator.update(RESTORED[[1, 1]], GREYS[:2])
    evaluator.update(RESTORED, GREYS)
    assert evaluator.compute().metrics["PSNR"] == pytest.approx(AS_THREE)


@pytest.mark.parametrize("task", ["semantic", "depth"])
@pytest.mark.parametrize("images", [1, 3, 4])
def test_maps_are_read_alike_with_a_channel_first_or_last(task, images):
    truth, found = (np.stack(list(side.values())) for side in scene(task, images=images))
    expected = cb.evaluate(list(truth), list(found), task=task).per_image
    forms = [(truth, found), (truth[:, None], found[..., None])] + [(truth[0, ..., None], found[0, ..., None])] * (
        images == 1
    )
    for form in forms:
        pd.testing.assert_frame_equal(cb.evaluate(*form, task=task).per_image, expected)


def test_one_mask_in_colour_is_no_batch():
    colours = np.array([[9, 9, 9], [200, 0, 0]], np.uint8)
    truth, found = (colours[each.repeat(12, 0).repeat(3, 1)] for each in (TRUE, FOUND))
    for prediction in (found, found.astype(float)):
        assert cb.evaluate(truth, prediction, task="semantic", colors=colours.tolist()).metrics[
            "mIoU"
        ] == pytest.approx(MIOU)
    with pytest.raises(cb.InputError, match="is in colour"):
        cb.evaluate(truth, found, task="semantic")
