"""Faulty inputs and real tools' layouts, each with its right outcome. `fixtures/README.md` describes a case."""

import pytest

from tests.support import FIXTURES, read_json

CASES = sorted(path.parent for kind in ("faults", "exports") for path in (FIXTURES / kind).glob("*/case.json"))


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_case(cli, monkeypatch, folder):
    case = read_json(folder / "case.json")
    expect = case["expect"]
    monkeypatch.chdir(folder)
    outcome = cli(*case["args"], "--json")
    wanted = expect.get("metrics", {})
    scored = {name: outcome.json["metrics"][name] for name in wanted} if outcome.code == 0 else None
    if expect["outcome"] == "score":
        assert scored == pytest.approx(wanted, abs=1e-5), outcome.err
    elif not wanted or scored != pytest.approx(wanted, abs=1e-5):
        assert outcome.code in (0, 2, 3, 4), outcome.err
        said = outcome.err if outcome.code else " ".join(each["message"] for each in outcome.json["warnings"])
        assert any(word.lower() in said.lower() for word in expect["mentions"]), said
