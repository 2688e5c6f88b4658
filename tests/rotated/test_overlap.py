"""The overlap of rotated boxes, against shapely and worked examples."""

import numpy as np
import pytest
import shapely

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._core.shapes.corners import areas, self_crossing, smallest_rectangles
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Rules
from cocobridge._geometry import geometry_named
from cocobridge._geometry.obb import gaussians, probiou, shared_area
from cocobridge._io.detections import read_predictions, resolve
from cocobridge._io.ground_truth import read_ground_truth
from tests.rotated.scenes import corners, reference, scene
from tests.support import dataset, det, obj


@pytest.mark.parametrize("grid", [None, 1])
def test_any_two_quadrilaterals_share_what_shapely_says(grid):
    """On a small grid, sides often touch, coincide or stand upright."""
    points = np.random.default_rng(1).uniform(0, 5, (2, 6000, 4, 2))
    points = (points.round() if grid else points) + 20_000
    shapes = shapely.polygons(points)
    valid = shapely.is_valid(shapes).all(axis=0)
    assert (shapely.area(shapely.convex_hull(shapes)) > shapely.area(shapes) + 0.01)[:, valid].sum() > 200
    expected = shapely.area(shapely.intersection(*shapes[:, valid]))
    assert shared_area(*points[:, valid]) == pytest.approx(expected, abs=1e-9)
    assert not self_crossing(points[0, valid]).any()
    if not grid:
        assert (self_crossing(points[0]) == ~shapely.is_valid(shapes[0])).all()


def test_the_smallest_rectangle_is_shapelys():
    points = np.random.default_rng(2).uniform(0, 100, (300, 4, 2))
    fitted = smallest_rectangles(points)
    assert areas(fitted) == pytest.approx(shapely.area(shapely.oriented_envelope(shapely.multipoints(points))))
    assert shapely.distance(shapely.polygons(fitted)[:, None], shapely.points(points)).max() < 1e-9


def test_probiou_of_worked_examples():
    def of(*boxes):
        return probiou(*(gaussians(corners(box)[None]) for box in boxes))[0]

    # Moved by a tenth of its length along itself, B = 0.1**2 * 12 / 8.
    moved = [10 * np.cos(np.pi / 6), -10 * np.sin(np.pi / 6), 100, 20, 30]
    assert of([0, 0, 100, 20, 30], moved) == pytest.approx(1 - np.sqrt(1 - np.exp(-0.015)), abs=1e-6)
    assert of([0, 0, 40, 40, 0], [0, 0, 40, 40, 30]) > 0.999


@pytest.mark.parametrize("seed", range(3))
def test_cocos_figures_are_pycocotools_with_shapely(seed):
    gt, found = scene(seed)
    for record in gt["annotations"][::9]:
        record["iscrowd"] = 1
    assert list(cb.evaluate(gt, found, iou_type="obb").metrics.values()) == pytest.approx(reference(gt, found))


@pytest.mark.parametrize("rules", [Rules(), Rules(probiou=True)])
@pytest.mark.parametrize("floor", [0.01, 0.2, 0.5, 0.8])
def test_no_pair_that_reaches_the_floor_is_filtered_out(rules, floor):
    gt, found = scene(3, images=2, objects=60, noise=3)
    options = InputOptions(iou_type="obb")
    gt = read_ground_truth(gt, options)
    found = resolve(read_predictions(found, options), gt, options)
    every, some = (Matcher(gt, found, geometry_named("obb"), each).overlaps(rules, each) for each in (0, floor))
    assert len(every.iou) == np.sum((gt.image == found.image[:, None]) & (gt.label == found.label[:, None]))
    assert len(some.iou)
    assert some.iou.tolist() == every.iou[every.iou >= floor].tolist()


def test_an_iou_of_one_half_reaches_one_half_at_30_degrees():
    gt = dataset([obj([300.3, 200.7, 80, 20, 30])])
    assert cb.evaluate(gt, [det([300.3, 200.7, 40, 20, 30], 0.9)], iou_type="obb").metrics["AP"] == pytest.approx(0.1)
