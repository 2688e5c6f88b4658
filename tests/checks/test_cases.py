"""Problems rebuilt from public bug reports, each with its right outcome."""

import pytest

import cocobridge as cb
from tests.support import FIXTURES, read_json

CASES = sorted(path.parent for path in (FIXTURES / "cases").glob("*/case.json"))


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(cli, folder):
    case = read_json(folder / "case.json")
    expect, files = case["expect"], (folder / "gt.json", folder / "dt.json")
    flags = ["--iou-type", case["iou_type"], *(["--max-dets", case["max_dets"]] if "max_dets" in case else [])]
    outcome = cli("evaluate", *files, *flags, "--json", "--strict")

    def mentions_cause(text):
        return any(word in text.replace(str(folder), "").lower() for word in expect["mentions"])

    if expect["outcome"] == "error":
        assert (outcome.code, outcome.out, outcome.err.count("\n")) == (4, "", 1)
        assert mentions_cause(outcome.err)
        return
    assert outcome.json["metrics"]["AP"] == pytest.approx(expect["AP"], abs=1e-9)
    if expect["outcome"] != "warn":
        assert (outcome.code, outcome.json["warnings"]) == (0, [])
        return
    (warning,) = outcome.json["warnings"]
    assert outcome.code == 5
    assert mentions_cause(warning["message"])
    if "AP_once_fixed" in expect:
        fixed = cb.evaluate(*files, iou_type=case["iou_type"], **warning["fix"])
        assert fixed.metrics["AP"] == pytest.approx(expect["AP_once_fixed"], abs=1e-9)
        assert not fixed.warnings
