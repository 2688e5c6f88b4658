"""Problems from public reports, faulty inputs and real tools' layouts. `fixtures/README.md` describes a case."""

import shlex

import pytest

from tests.support import FIXTURES, read_json

KINDS = ("cases", "faults", "exports", "misread")
CASES = sorted(path.parent for kind in KINDS for path in (FIXTURES / kind).glob("*/case.json"))


def proposed_flags(error):
    """Take the flags from the last sentence that proposes any, as a user would paste them."""
    advice = error.partition(" Nothing was scored.")[0].replace("To fix all of these, pass", "Pass")
    return shlex.split(advice.rpartition(" Pass ")[2].removesuffix(".")) if " Pass --" in advice else None


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_case(cli, monkeypatch, folder):
    case = read_json(folder / "case.json")
    expect = case["expect"]
    monkeypatch.chdir(folder)
    outcome = cli(*case["args"], "--json")

    def names_the_cause(text):
        return any(word.lower() in text.lower() for word in expect["mentions"])

    if outcome.code:
        assert (expect["outcome"], outcome.code in (3, 4), outcome.out) == ("stop", True, ""), outcome.err
        assert names_the_cause(outcome.err)
        if "metrics" not in expect or not (flags := proposed_flags(outcome.err)):
            return
        outcome = cli(*case["args"], *flags, "--json")
    if expect["outcome"] == "warn":
        assert names_the_cause(" ".join(each["message"] for each in outcome.json["warnings"]))
        return
    wanted = expect["metrics"]
    assert {name: outcome.json["metrics"][name] for name in wanted} == pytest.approx(wanted, abs=1e-5)
    assert expect["outcome"] != "clean" or outcome.json["warnings"] == outcome.json["notes"] == []
