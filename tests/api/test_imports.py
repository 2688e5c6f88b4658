"""No module imports itself through others. An import in a function, or only for types, counts like any other."""

import ast
from graphlib import TopologicalSorter

from tests.support import ROOT


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                yield name if ROOT.joinpath(*name.split(".")).with_suffix(".py").exists() else node.module


def test_imports_have_no_cycle():
    graph = {}
    for path in (ROOT / "cocobridge").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        graph[module] = set(imported_by(path))
    order = list(TopologicalSorter(graph).static_order())  # A CycleError lists the modules of the cycle.
    assert order.index("cocobridge._io.registry") < order.index("cocobridge._io.detections")
