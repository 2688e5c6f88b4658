"""`fixtures/rules` is what the installed frameworks give today."""

import pytest

from tests.live import rules
from tests.support import FIXTURES, read_json


@pytest.mark.parametrize("name", rules.IOU_TYPES)
def test_stored_figures_are_current(name):
    stored = read_json(FIXTURES / "rules" / f"{name}.json")
    for iou_type, figures in rules.score(name).items():
        fresh, kept = figures["unrounded"], stored[iou_type]["unrounded"]
        assert fresh.pop("per_class") == pytest.approx(kept.pop("per_class"), abs=1e-9)
        assert fresh == pytest.approx(kept, abs=1e-9)
