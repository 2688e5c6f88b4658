import gc
import json
import re
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from cocobridge._cli.main import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(20_000)  # By default, searching the thousands of collected tests for garbage takes 4% of a run.

_UNSPELT_ADVICE = re.compile(r"\ufdd0|\\ufdd0")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command line in this process: `cli("evaluate", gt, pred, "--json").json`."""
    monkeypatch.setenv("COCOBRIDGE_TRACEBACK", "1")

    def run(*words):
        capsys.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        outcome = Outcome(code, *capsys.readouterr())
        assert not _UNSPELT_ADVICE.search(outcome.out + outcome.err)
        return outcome

    return run
