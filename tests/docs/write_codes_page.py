"""Write docs/codes.md from the table of codes in the source."""

from pathlib import Path

from cocobridge._core.codes import CODES

PAGE = Path(__file__).resolve().parents[2] / "docs/codes.md"
INTRODUCTIONS = {
    "note": "The files state how they are meant, and cocobridge reads them that way. `--strict` passes.",
    "stop": "No metrics are given. The command exits with 4, and Python raises `InputError`.",
    "warning": "The metrics are right for these files. `--strict` exits with 5.",
}


def page():
    parts = [
        "# Codes\n\nEvery note, stop and warning has one of these codes. [Faulty input](diagnosis.md) explains "
        "the three outcomes,\nand how to overrule them. `make docs` writes this page from the source.\n"
    ]
    for outcome, introduction in INTRODUCTIONS.items():
        rows = "".join(f"| `{code}` | {meaning} |\n" for code, (own, meaning) in CODES.items() if own == outcome)
        parts.append(f"## {outcome.title()}s\n\n{introduction}\n\n| Code | Meaning |\n|---|---|\n{rows}")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
