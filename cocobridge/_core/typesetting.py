"""Format text for a terminal, and tables as Markdown or LaTeX. Users' text is never read as markup."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from cocobridge._core.errors import escape_surrogates

if TYPE_CHECKING:
    import pandas as pd

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # After the end of a row, they would be read as its options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def printable(text: str) -> str:
    """Escape control characters, which include line breaks and terminal escape sequences."""
    return "".join(
        c if c.isprintable() or c in "\u00a0\u3000" else c.encode("unicode_escape").decode()
        for c in escape_surrogates(text)
    )


def encodable(text: str, encoding: str | None, errors: str = "backslashreplace") -> str:
    """Escape the characters that a stream with this encoding cannot write."""
    return text.encode(encoding or "utf-8", errors).decode(encoding or "utf-8")


def encodable_latex(text: str, encoding: str | None) -> str:
    """Like `encodable`, but without a backslash that would start a LaTeX command."""
    return re.sub(r"[^\0-\x7f]", lambda letter: encodable(letter[0], encoding).translate(str.maketrans(_LATEX)), text)


def as_markdown(table: "pd.DataFrame") -> str:
    header, *rows = _cells(table, lambda text: re.sub(r"[\\`*_\[\]<>|~&$]", r"\\\g<0>", text))
    rule = ["---:" if numeric else "---" for numeric in _numeric(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def as_latex(table: "pd.DataFrame") -> str:
    """Format a table for booktabs. pandas' own escaping mishandles a name that starts with [ or contains <."""
    cells = _cells(table, lambda text: text.translate(str.maketrans(_LATEX)))
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    columns = "".join("r" if numeric else "l" for numeric in _numeric(table))
    body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"]) + "\n"


def _numeric(table: "pd.DataFrame") -> list[bool]:
    return [kind.kind in "iuf" for kind in table.dtypes]


def _cells(table: "pd.DataFrame", escaped: Callable[[str], str]) -> list[list[str]]:
    def cell(value: object) -> str:
        if value is None or value != value:
            return "-"
        return f"{value:.3f}" if isinstance(value, float) else escaped(printable(" ".join(str(value).split())))

    return [list(map(cell, row)) for row in [list(table.columns), *map(list, table.itertuples(index=False))]]
