"""A wrong unit or direction is named, and the fix restores the figures of the sound input."""

import numpy as np
import pytest

from tests.checks.advice import evaluate_anyway
from tests.rotated.scenes import corners, reference, scene

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

GT, FOUND = scene(5)
EXPECTED = pytest.approx(reference(GT, FOUND))
FACTORS = {"degrees-clockwise": -1, "radians-clockwise": -np.pi / 180, "radians-anticlockwise": np.pi / 180}


def respelt(records, factor):
    return [each | {"bbox": [*each["bbox"][:4], each["bbox"][4] * factor]} for each in records]


def as_polygons(records):
    shapes = [corners(each["bbox"]).ravel().tolist() for each in records]
    return [each | {"bbox": None, "segmentation": [shape]} for each, shape in zip(records, shapes, strict=True)]


def fix_of(gt, found):
    """Return what the warnings propose, having seen that it mends everything."""
    fix = {
        name: value for each in evaluate_anyway(gt, found, iou_type="obb").warnings for name, value in each.fix.items()
    }
    mended = evaluate_anyway(gt, found, iou_type="obb", **fix)
    assert list(mended.metrics.values()) == EXPECTED
    assert not mended.warnings
    return fix


@pytest.mark.parametrize("angles", FACTORS)
def test_predictions(angles):
    assert fix_of(GT, respelt(FOUND, FACTORS[angles])) == {"angles": angles}


@pytest.mark.parametrize("angles", FACTORS)
def test_ground_truth(angles):
    gt = GT | {"annotations": respelt(GT["annotations"], FACTORS[angles])}
    assert fix_of(gt, as_polygons(FOUND)) == {"gt_angles": angles}


def test_radians_on_both_sides():
    gt, found = (respelt(each, FACTORS["radians-clockwise"]) for each in (GT["annotations"], FOUND))
    assert fix_of(GT | {"annotations": gt}, found) == {"angles": "radians-clockwise", "gt_angles": "radians-clockwise"}


def test_degrees_where_a_format_has_radians():
    found = [each | {"bbox": None, "obb": each["bbox"]} for each in FOUND]
    assert fix_of(GT, found) == {"angles": "degrees-anticlockwise"}


def test_a_corner_in_place_of_the_centre():
    found = [each | {"bbox": [x - w / 2, y - h / 2, w, h, t]} for each in FOUND for x, y, w, h, t in [each["bbox"]]]
    assert fix_of(GT, found) == {"box_format": "xywh"}


def test_a_resized_frame():
    found = [each | {"bbox": [*np.multiply(each["bbox"][:4], 0.5).tolist(), each["bbox"][4]]} for each in FOUND]
    assert "input_size" in fix_of(GT, found)


def test_corners_that_were_turned_the_wrong_way():
    gt, found = GT | {"annotations": as_polygons(GT["annotations"])}, as_polygons(respelt(FOUND, -1))
    [warning] = evaluate_anyway(GT, found, iou_type="obb").warnings
    assert "or else the boxes" in str(warning)
    [warning] = evaluate_anyway(gt, found, iou_type="obb").warnings
    assert warning.code == "angles"
    assert "Negate the angle" in str(warning)


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_model_is_not_blamed_on_its_angles(seed):
    assert not {"angles", "box-format"} & {
        w.code for w in evaluate_anyway(*scene(seed, noise=3), iou_type="obb").warnings
    }
