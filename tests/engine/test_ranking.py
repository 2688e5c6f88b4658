import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cocobridge._core.options import InputOptions
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load
from tests.support import dataset, det

NEIGHBOURS = [0.5 + step * 2**-53 for step in range(-2, 5)]
SCORES = st.sampled_from([*NEIGHBOURS, 0.0, -0.0, -1.0, -1 - 2**-52]) | st.floats(-1e6, 1e6)


@given(st.lists(st.tuples(st.integers(1, 2), SCORES, st.integers(1, 3)), min_size=1, max_size=40))
def test_scores_one_bit_apart_are_in_order(rows):
    results = [det([0, 0, 9, 9], score, category, image) for category, score, image in rows]
    ranking = load(dataset([], images=3), results, InputOptions(iou_type="bbox"), Scoring(rules="coco")).matcher.ranking
    expected = sorted(range(len(rows)), key=lambda row: (rows[row][0], -rows[row][1], rows[row][2]))
    assert ranking.rows.tolist() == expected
    groups = [rows[row][::2] for row in expected]
    np.testing.assert_array_equal(ranking.rank, [groups[:place].count(group) for place, group in enumerate(groups)])
