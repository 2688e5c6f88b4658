"""Every printed threshold gives its printed figure."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cocobridge as cb
from cocobridge._core.output import threshold_text
from tests.support import dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
BOXES = [(60 * i, 0, 50, 50) for i in range(4)]
GT = dataset(map(obj, BOXES))
CLOSE = [*(det(box, 0.1655501 + i / 1e5) for i, box in enumerate(BOXES)), det((0, 99, 9, 9), 0.16555)]
"""F1 is 1 from just above 0.16555 to 0.1655501, and less at every rounding of that."""


@given(st.lists(st.floats(-200, 200) | st.floats(0, 1, width=32), min_size=1, max_size=9))
def test_the_text_keeps_the_same_detections(scores):
    scores = np.array(scores)
    assert ((scores >= float(threshold_text(scores[0], scores))) == (scores >= scores[0])).all()


def test_it_is_no_longer_than_it_has_to_be():
    assert threshold_text(0.16555, np.array([0.16555, 0.161, 0.9])) == "0.165"


def test_every_command_prints_the_threshold_that_it_counted_at(cli, tmp_path):
    files = tmp_path / "gt.json", tmp_path / "found.json"
    write_json(files[0], GT)
    write_json(files[1], CLOSE)
    cb.convert(*files, output=tmp_path / "runs/a.json", score_threshold=0.1655501)
    given = ("--score-threshold", "0.1655501")
    for words in (
        ("evaluate", *files, *given),
        ("errors", *files, *given),
        ("compare", *files, files[1], *given, "--resamples", 0),
        ("runs", tmp_path / "runs"),
        ("tune", *files),
        ("diff", *files),
    ):
        assert set(re.findall(r"0\.16\d*", cli(*words).out)) == {"0.1655501"}, words


def test_no_detections_are_one_finding():
    gt = dataset([obj(box, 1 + i) for i, box in enumerate(BOXES)], list("abcd"))
    assert [each["message"] for each in cb.diff(gt, []).findings] == [
        "There are no predictions at any score, but the ground truth has 4 objects."
    ]
