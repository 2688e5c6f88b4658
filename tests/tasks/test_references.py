"""Every figure that the references gave on the public data."""

import math

import numpy as np
import pytest

import cocobridge as cb
from tests.support import SHARED, needs_shared, read_json

pytestmark = [needs_shared, pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")]

DATA = SHARED / "tasks"
ENTRIES = [(file.parent, entry) for file in sorted(DATA.glob("*/expected.json")) for entry in read_json(file)]
RULES = {
    **dict.fromkeys(("libreyolo", "libreyolo_wrong_way_round"), "libreyolo"),
    **dict.fromkeys(("median", "kitti_median"), "monodepth2"),
    "mmseg": "mmseg",
    "sklearn": "sklearn",
    "sklearn_top_k": "scikit-learn-top-k",
    "sklearn_all_labels": "scikit-learn-labels",
    "detectron2_main": "detectron2",
    "detectron2_0.6": "detectron2@0.6",
    "skimage_default": "scikit-image",
}
NOT_OURS = {"precision_weighted", "f1_weighted", "balanced_accuracy", "N", "N_things", "N_stuff"}


def options_of(folder, entry):
    given = entry["settings"]
    options = {key: given.get(key) for key in ("distances", "reduce_zero_label", "max_depth", "crop", "crop_border")}
    return options | {
        "rules": RULES.get(entry["convention"]),
        "names": folder / given["classes"] if "classes" in given else None,
        "colors": folder / given["colors"] if "colors" in given else None,
        "labels": "index+1" if "prediction_offset" in given else None,
        "depth_scale": given.get("png_scale"),
        "min_depth": given.get("min_depth"),
        "inverse": given.get("prediction") == "inverse",
        "align": given["align"].replace("_", "-") if "align" in given else None,
        "luma": given.get("channel") == "y",
    }


@pytest.mark.parametrize(("folder", "entry"), ENTRIES, ids=[f"{f.name}-{e['convention']}" for f, e in ENTRIES])
def test_the_figures_equal_the_reference(folder, entry):
    task = folder.name.partition("_")[0]
    result = cb.evaluate(folder / entry["gt"], folder / entry["predictions"], task=task, **options_of(folder, entry))
    tolerance = 1e-4 if (task, result.rules) == ("restore", "libreyolo") else 1e-6

    def close(value):
        return pytest.approx({None: math.nan, "inf": math.inf}.get(value, value), tolerance, tolerance, nan_ok=True)

    renamed = {"TP": "tp", "FP": "fp", "FN": "fn", "support": "images"}
    for key, expected in entry["metrics"].items():
        if key == "confusion":
            names = list(result.per_class["name"])
            matrix = np.zeros((len(names), len(names)), int)
            for row in result.confusion.itertuples():
                matrix[names.index(row.truth), names.index(row.predicted)] = row.count
            assert matrix.tolist() == expected
        elif key.startswith("per_"):
            table = result.per_image.set_index("image") if key == "per_image" else result.per_class.set_index("name")
            for name, row in expected.items():
                for column, value in (row if isinstance(row, dict) else {key.rpartition("_")[2]: row}).items():
                    found = table.loc[name, renamed.get(column, column)]
                    assert found == close(value) or (value == 0 and math.isnan(found) and task != "semantic")
        elif key not in NOT_OURS:
            assert result.metrics[key] == close(expected), key
    result.to_json()
