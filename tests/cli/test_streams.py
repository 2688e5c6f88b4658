"""Closed streams, file names that are not UTF-8, and which warnings fail a command."""

import io
import json
import os
import subprocess
import sys

import pytest

import cocobridge as cb
from cocobridge._cli.main import COMMANDS, build_parser, main
from tests.support import ROOT, dataset, det, obj, read_json, write_json

BOX = [10, 10, 20, 20]


@pytest.fixture
def files(tmp_path):
    return write_json(tmp_path / "gt.json", dataset([obj(BOX)])), write_json(tmp_path / "pred.json", [det(BOX, 0.9)])


@pytest.mark.skipif(os.name != "posix", reason="closes a descriptor")
@pytest.mark.parametrize("how", ["closed", "unread"])
def test_without_stderr_the_result_and_the_exit_code_stand(files, how):
    def run(*words):
        reader, writer = os.pipe()
        os.close(reader)
        close = (lambda: os.close(2)) if how == "closed" else None
        command = [sys.executable, "-m", "cocobridge", "evaluate", *words, "--json"]
        with os.fdopen(writer) as stderr:
            return subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, preexec_fn=close, cwd=ROOT)

    done, failed = run(*files), run(files[0], "missing.json")
    assert (done.returncode, json.loads(done.stdout)["fixed"]["micro"]["tp"]) == (0, 1)
    assert (failed.returncode, failed.stdout) == (3, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_latin_1_file_name_goes_through_every_output(cli, files, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    folder = tmp_path / name
    folder.mkdir()
    gt, found = (path.rename(folder / f"{name}_{path.name}") for path in files)
    run = folder / "runs" / f"{name}.json"
    for words in [
        ("convert", gt, found, "-o", run),
        ("evaluate", gt, found, "--csv", folder / f"{name}.csv"),
        ("runs", run.parent, "--csv", folder / "runs.csv"),
        ("compare", gt, found, run, "--resamples", 0, "--csv-dir", folder),
        ("tune", gt, found),
    ]:
        for done in (cli(*words), cli(*words, "--json")):
            assert done.code == 0, done.err
            (done.out + done.err).encode()
    assert cli("report", gt, found, "-o", folder / "page.html", "--resamples", 0).code == 0
    for path in ("runs.csv", "page.html"):
        assert r"caf\xe9" in (folder / path).read_text(encoding="utf-8")
    assert read_json(run.with_suffix(".meta.json"))["predictions"]["source"] == found.name
    assert r"caf\xe9.txt: no such file" in cli("evaluate", gt, folder / f"{name}.txt").err


def test_strict_lets_the_allowed_warnings_pass(cli, files):
    write_json(files[1], [det(BOX, 0.9), det(BOX, 0.8, category=9)])
    codes = [warning["code"] for warning in cli("evaluate", *files, "--json").json["warnings"]]
    assert "unknown-class" in codes
    assert cli("evaluate", *files, "--strict", "--allow", "image-changed").code == 5
    done = cli("evaluate", *files, "--strict", "--allow", ",".join(codes), "--allow", "image-changed")
    assert (done.code, "[unknown-class]" in done.err) == (0, True)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_allow(capsys, command):
    with pytest.raises(SystemExit):
        build_parser([command]).parse_args([command, "--help"])
    assert "--allow CODE" in capsys.readouterr().out


ODD = "\x1b[2J\x07\u202e\xe9\u732b"
"""It clears the screen, rings, and turns the direction of writing; and then has a letter of cp1252 and one beyond."""


@pytest.fixture
def odd_files(tmp_path):
    gt = dataset([obj(BOX), obj([700, 0, 9, 9])], names=[ODD])
    gt["images"][0]["file_name"] = "\u732b.jpg"
    return write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "\u732b.json", [det(BOX, 0.9)])


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
def test_typeset_tables_spell_out_control_characters(odd_files):
    result = cb.evaluate(*odd_files)
    assert r"\\x1b\[2J\\x07\\u202e" + "\xe9\u732b" in result.to_markdown()
    assert r"\textbackslash{}x1b{[}2J\textbackslash{}x07\textbackslash{}u202e" + "\xe9\u732b" in result.to_latex()


@pytest.mark.parametrize(("encoding", "letter"), [("ascii", "&#233;"), ("cp1252", "\xe9")])
def test_no_output_fails_on_a_narrow_console(odd_files, tmp_path, monkeypatch, encoding, letter):
    def run(*words):
        streams = {name: io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for name in ("stdout", "stderr")}
        with monkeypatch.context() as patched:
            for name, stream in streams.items():
                patched.setattr(sys, name, stream)
            try:
                code = main(list(map(str, words)))
            except SystemExit as stop:
                code = stop.code
        out, err = (stream.buffer.getvalue().decode(encoding) for stream in streams.values())
        assert (code, "\x1b" in out + err, "\x07" in out + err) == (0, False, False), err
        return out

    gt, found = odd_files
    saved = tmp_path / "runs/\u732b.json"
    assert f"{letter}&#29483;" in run("evaluate", gt, found, "--markdown")
    assert r"\textbackslash{}u732b" in run("evaluate", gt, found, "--latex")
    run("convert", gt, found, "-o", saved, "--meta", "dataset=\u732b")
    for flags in ([], ["--markdown"], ["--latex"], ["--json"]):
        run("compare", gt, found, saved, "--resamples", 0, *flags)
        run("runs", saved.parent, *flags)
    for command in ("evaluate", "errors", "tune", "calibrate", "audit", "diff"):
        run(command, gt, found)
    run("diff", gt, found, "--against", "ultralytics", "--per-class")
    for command in COMMANDS:
        run(command, "--help")
