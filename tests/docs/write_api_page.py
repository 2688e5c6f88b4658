"""Write docs/api.md from the docstrings, with griffe2md. `make docs` runs this."""

import re
from pathlib import Path

import griffe
import griffe2md

import cocobridge
from cocobridge._tasks import TASKS, task_class

ROOT = Path(__file__).resolve().parents[2]
HEAD = """# The Python interface

This page lists the public functions and classes. To run its examples, start Python in a clone and
`import cocobridge as cb`. `make docs` writes the page from the docstrings.

- `**options` stands for the [task's options](#options). They have type annotations, so editors and mypy know them.
- Every result has `notes`, `warnings`, `to_dict()`, `to_json()`, `to_markdown()` and `to_latex()`. It can be pickled,
  and is displayed as a table in a notebook.
- The [integrations](#integrations) are imported from the modules of `cocobridge.integrations`, as
  [the page on training](training.md) shows.

"""
STYLE = {
    "heading_level": 3,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "show_object_full_path": False,
    "show_bases": False,
    "show_if_no_docstring": False,
    "show_signature_annotations": False,
    "inherited_members": ["passed", "gates"],
    "members_order": "source",
    "filters": ["!^_", "!^on_"],  # Only Ultralytics calls the `on_` methods of its callbacks.
    "summary": False,
    "line_length": 110,
    "docstring_options": {"warnings": False},
}
CREATED_BY_USERS = ("COCO", "COCOeval", "Evaluator", "BridgeEvaluator", "BridgeMetric", "MeanAveragePrecision")


def tidied(text):
    """Drop the links to internal modules and the constructors of results, and give each attribute one line."""
    text = re.sub(r" \(<code>.*?</code>\) \N{EN DASH}", ":", text)
    text = re.sub(
        r"<code>(.*?)</code> \N{EN DASH}", lambda found: re.sub(r"\[(\w+)\]\(#.*?\)", r"\1", f"`{found[1]}`:"), text
    )
    text = re.sub(
        r"```python\n([A-Z]\w+)\(.*\n```\n\n", lambda found: found[0] if found[1] in CREATED_BY_USERS else "", text
    )
    attribute = r"#### `(\w+)`\n\n```python\n\1(?:: .*| = .*)?\n```\n\n((?:.+\n)+)\n?"
    text = re.sub(attribute, r"- **\1**: \2", text)
    text = re.sub(r"^- \*\*(?:\\?\*){2}(\w+)\*\*", r"- **`**\1`**", text, flags=re.MULTILINE)
    return re.sub(r"\n+(?=#{2,4} )", "\n\n", text)


def options_table():
    """Give each option once, with the tasks that have it."""
    rows = {}
    for task in TASKS:
        for name, option in task_class(task).Options.declared().items():
            default = f" (default: {option.default})" if option.default else ""
            choices = f": {', '.join(option.choices)}" if option.choices else ""
            rows.setdefault((name, option.help + default + choices), []).append(task)
    lines = [
        f"| `{name}` | {'All' if len(tasks) == len(TASKS) else ', '.join(tasks)} | {text[0].upper()}{text[1:]} |\n"
        for (name, text), tasks in sorted(rows.items(), key=lambda row: -len(row[1]))
    ]
    return "## Options\n\n| Keyword | Tasks | Meaning |\n|---|---|---|\n" + "".join(lines).replace("*", r"\*")


def main():
    parsing = {"warnings": False, "returns_multiple_items": False}  # A description may run over several lines.
    package = griffe.load("cocobridge", search_paths=[ROOT], docstring_parser="google", docstring_options=parsing)
    public = {name: getattr(cocobridge, name) for name in cocobridge.__all__ if not name.startswith("_")}
    sections = {"Functions": [], "Classes": []}
    for name, value in public.items():
        found = package[f"{value.__module__.removeprefix('cocobridge.')}.{name}"]
        sections["Classes" if isinstance(value, type) else "Functions"].append(found)
    sections["Integrations"] = [  # griffe reads these without importing their frameworks.
        module[str(name)]
        for _, module in sorted(package["integrations"].modules.items())
        if not module.is_alias
        for name in module.exports or ()
    ]
    page = HEAD + "".join(
        f"## {title}\n\n" + "".join(griffe2md.render_object_docs(each, STYLE) + "\n" for each in members)
        for title, members in sections.items()
    )
    (ROOT / "docs/api.md").write_text(f"{tidied(page).rstrip()}\n\n{options_table()}", encoding="utf-8")


if __name__ == "__main__":
    main()
