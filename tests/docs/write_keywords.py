"""Write cocobridge/_core/keywords.py from the tasks' options. `make docs` runs this."""

import ast
import inspect
from pathlib import Path

from cocobridge._core import options
from cocobridge._tasks import TASKS, task_class, tasks_of

FILE = Path(__file__).resolve().parents[2] / "cocobridge/_core/keywords.py"
HEAD = '''"""The options as typed keywords, for editors and mypy. `make docs` writes this from their declarations."""

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypedDict

from cocobridge._core import options

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

'''


def taken_by(command):
    return {name: each for task in tasks_of(command) for name, each in task_class(task).options_for(command).items()}


def groups():
    """Return the options of each TypedDict. One may extend those before it."""
    inputs = options.InputOptions.declared()
    return {
        "TruthKeywords": [name for name, each in inputs.items() if each.side in ("truth", "both") or name == "allow"],
        "InputKeywords": inputs,
        **{f"{name.title()}Keywords": taken_by(name) for name in ("convert", "audit", "tune", "errors")},
        "PerRunKeywords": [name for name, each in taken_by("compare").items() if each.per_run],
        **{
            f"{name.title()}Keywords": taken_by(name)
            for name in ("val", "runs", "drift", "diff", "compare", "evaluate")
        },
    }


def annotations():
    """Return the type of each option as it is written, with the aliases of `options` called by their module."""

    class Qualify(ast.NodeTransformer):
        def visit_Name(self, node):
            is_alias = hasattr(options, node.id) and node.id not in HEAD
            return ast.Name(f"options.{node.id}") if is_alias else node

    found = {}
    for kind in (base for task in TASKS for base in task_class(task).Options.__mro__[:-1]):
        for line in ast.parse(inspect.getsource(kind)).body[0].body:
            if isinstance(line, ast.AnnAssign):
                found.setdefault(line.target.id, ast.unparse(Qualify().visit(line.annotation)).replace("'", '"'))
    return found


def module():
    types, written = annotations(), {"TypedDict": set()}
    names = ", ".join(f'"{name}"' for name in TASKS)
    text = f"{HEAD}TaskName = Literal[{names}]\n"
    for group, taken in groups().items():
        base = max((name for name in written if written[name] <= set(taken)), key=lambda name: len(written[name]))
        lines = [f"    {name}: {types[name]}\n" for name in taken if name not in written[base]]
        text += f"\n\nclass {group}({base}, total=False):\n" + "".join(lines or ["    pass\n"])
        written[group] = set(taken)
    return text


if __name__ == "__main__":
    FILE.write_text(module(), encoding="utf-8")
