"""The README and the manual say what the product does."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cocobridge as cb
from tests.docs import write_codes_page, write_flags_page, write_keywords
from tests.docs.examples import files_on, save_files
from tests.support import FIXTURES, ROOT, SHARED, code_blocks, needs_shared

MANUAL = sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md"))
PAGES = ["README.md", *MANUAL]
ALL_PAGES = [*PAGES, "CHANGELOG.md", "CONTRIBUTING.md"]
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
DONE = "-- done: "

needs_bash = pytest.mark.skipif(os.name != "posix", reason="the manual's commands are written for bash")


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)


def assert_session(session):
    """Run the lines after each `$` in one shell. What follows one must be in its output, in that order."""
    _, *parts = COMMAND.split(session)
    script = "".join(f'{command}\necho "{DONE}$?"\n' for command in parts[::2])
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "80"}
    output = subprocess.run(
        ["bash", "-c", script], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ).stdout
    results = re.findall(rf"(.*?){DONE}(\d+)\n", output, re.DOTALL)
    for command, shown, (printed, code) in zip(parts[::2], parts[1::2], results, strict=True):
        fails_a_gate = "--strict" in command or "failed: " in shown
        assert int(code) == (4 if "error: " in shown else 5 if fails_a_gate else 0), printed
        lines = map(str.rstrip, printed.splitlines())
        for line in (line for line in shown.splitlines() if line not in ("", "...")):
            assert line in lines, f"{command} does not print {line!r} in its place:\n{printed}"


@needs_bash
@pytest.mark.parametrize("page", [page for page in PAGES if code_blocks(page, "console")])
def test_commands_print_what_is_shown(clone, tmp_path, monkeypatch, page):
    if any(path.startswith("cocobridge/") for path in files_on(page)):  # The page adds to the package.
        shutil.copytree(ROOT / "cocobridge", tmp_path / "cocobridge")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    save_files(page, tmp_path)
    assert_session("".join(code_blocks(page, "console")))


@needs_bash
@needs_shared
def test_the_waterfall_in_the_readme(monkeypatch):
    monkeypatch.chdir(SHARED / "frameworks" / "cartucho85")
    assert_session(code_blocks("README.md", "text")[0])


@pytest.mark.parametrize(
    "code", [code for page in PAGES for code in code_blocks(page, "python") if "fixtures/" in code and "print" in code]
)
def test_python_on_the_fixtures_runs(clone, capsys, code):
    exec(code, {})
    assert capsys.readouterr().out


def test_the_guide_to_training_shows_the_code_that_is_run_with_the_real_frameworks():
    """`tests/live` runs the blocks of the reference page."""
    shown = [code for code in code_blocks("docs/guides/training-loop.md", "python") if "integrations" in code]
    assert shown
    assert set(shown) <= set(code_blocks("docs/training.md", "python"))


@pytest.mark.parametrize("page", ALL_PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page for page in MANUAL if f"({page})" not in text_of("README.md")] == []


def test_the_page_of_codes_is_current():
    assert text_of("docs/codes.md") == write_codes_page.page()


def test_the_page_of_flags_is_current():
    assert text_of("docs/flags.md") == write_flags_page.page()


def test_the_page_of_flags_has_every_flag(cli):
    listed = set(re.findall(r"--[\w-]+", " ".join(re.findall(r"^\| (.*?) \|", text_of("docs/flags.md"), re.MULTILINE))))
    commands = cli("--help-json").json["commands"].values()
    flags = {flag for command in commands for each in command["arguments"] for flag in each["flags"]}
    assert listed == {flag for flag in flags if flag.startswith("--")}


def test_nothing_installs_cocobridge_from_a_package_index():
    """It is on none, so a package of its name there would be someone else's."""
    from_an_index = re.compile(r"(?:pipx? install|uv add) (?:-\S+ )*['\"]?cocobridge(?:\[[\w,]*\])?(?![\w\[]| @ )")
    source = [path.relative_to(ROOT) for path in (ROOT / "cocobridge").rglob("*.py")]
    assert [str(page) for page in (*ALL_PAGES, *source) if from_an_index.search(text_of(page))] == []


def test_the_typed_keywords_are_current():
    assert write_keywords.FILE.read_text(encoding="utf-8") == write_keywords.module()


def test_every_flag_and_public_name_is_documented(cli):
    commands = cli("--help-json").json["commands"].values()
    flags = [flag for command in commands for each in command["arguments"] for flag in each["flags"][:1]]
    manual = "".join(text_of(page) for page in PAGES if page != "docs/flags.md").replace("_", "-")
    names = {name.replace("_", "-").strip("-") for name in (*flags, *cb.__all__)}
    assert sorted(name for name in names if not re.search(rf"(`|-|\.){name}\b", manual)) == []
