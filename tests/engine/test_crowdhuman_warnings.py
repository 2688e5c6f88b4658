"""Where CrowdHuman's official figures cannot be promised."""

import json

import pytest

import cocobridge as cb

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


@pytest.mark.parametrize(
    ("names", "scores", "size", "codes"),
    [
        ("ba", (0.9, 0.8), {"width": 99, "height": 99}, []),
        ("ab", (0.9, 0.9), {"width": 99, "height": 99}, []),
        ("ba", (0.9, 0.9), {"width": 99, "height": 99}, ["tie-order"]),
        ("ab", (0.9, 0.8), {}, ["not-clipped"]),
    ],
)
def test_ties_out_of_order_and_unknown_sizes_are_told(tmp_path, names, scores, size, codes):
    box = [10, 10, 20, 40]
    files = {
        tmp_path / "gt.odgt": [{"ID": name, "gtboxes": [{"tag": "person", "fbox": box}]} for name in names],
        tmp_path / "found.odgt": [
            {"ID": name, **size, "dtboxes": [{"box": box, "score": score}]}
            for name, score in zip(names, scores, strict=True)
        ],
    }
    for path, records in files.items():
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert [warning.code for warning in cb.evaluate(*files, rules="crowdhuman").warnings] == codes
