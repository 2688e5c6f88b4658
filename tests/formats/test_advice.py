"""An error that proposes an option also carries it, so that no caller has to parse the message."""

import ast
import re
from pathlib import Path

import cocobridge._io

PROPOSAL = re.compile(r"\b(?:[Pp]ass|Correct|with|in) \{flag\(")


def test_every_error_that_proposes_an_option_has_a_fix():
    paths = sorted(Path(cocobridge._io.__file__).parent.rglob("*.py"))
    calls = [
        (path.name, node)
        for path in paths
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("Error", ".refuse"))
    ]
    proposing = [(name, call) for name, call in calls if PROPOSAL.search(ast.unparse(call))]
    assert len(proposing) > 20
    assert [(name, call.lineno) for name, call in proposing if "fix" not in {each.arg for each in call.keywords}] == []
