"""Advice names flags on the command line, and keywords in Python."""

import ast
import pickle
import re
import shlex
import sys
from types import SimpleNamespace

import pytest

import cocobridge as cb
from cocobridge._core.advice import as_arguments, flag, with_flags
from tests.support import ROOT, dataset, det, obj, write_json


@pytest.mark.parametrize(
    ("advice", "flags", "keywords"),
    [
        (flag(box_format="xyxy", relative=True), "--box-format xyxy --relative", "box_format='xyxy', relative=True"),
        (flag(relative=False), "--no-relative", "relative=False"),
        (flag(max_dets=300), "--max-dets 300", "max_dets=300"),
        (flag("image_dir"), "--image-dir", "`image_dir`"),
        (flag("names", "FILE"), "--names FILE", "names=FILE"),
        (flag(class_map="*="), "--class-map '*='", "class_map='*='"),
        ("runs/yolo --epochs 50", "runs/yolo --epochs 50", "runs/yolo --epochs 50"),
    ],
    ids=range(7),
)
def test_advice_is_spelt_when_it_is_shown(advice, flags, keywords):
    warning, error = pickle.loads(pickle.dumps((cb.InputWarning("code", advice), cb.InputError(advice))))
    assert (warning.message, str(error)) == (keywords, keywords)
    assert (warning.to_dict()["message"], error.args[0]) == (flags, flags)


def test_a_path_that_looks_like_a_flag_stays_as_it_is(tmp_path):
    path = tmp_path / "yolo --epochs 50" / "gt.json"
    with pytest.raises(cb.InputError, match=re.escape(str(path))):
        cb.evaluate(path, [])


def test_no_message_of_the_library_spells_out_a_flag():
    """Such a message would name a flag to someone who calls Python. Help texts and whole commands may."""
    for path in (ROOT / "cocobridge").rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and "_cli" not in path.parts]
        for call in (each for each in calls if ast.unparse(each.func).endswith(("Error", "Finding"))):
            texts = [str(node.value) for node in ast.walk(call) if isinstance(node, ast.Constant)]
            assert not re.search(r"(?<![\w-])--[a-z]", re.sub("`.*?`", "", "".join(texts))), (path, call.lineno)


def test_the_command_line_keeps_flags_and_python_does_not(cli, tmp_path):
    gt = write_json(tmp_path / "gt.json", dataset([obj([0, 0, 9, 9])]))
    found = write_json(tmp_path / "found.json", [det([0, 0, 9, 9], 40)])
    assert "pass --percent-scores." in cli("evaluate", gt, found).err
    with pytest.warns(cb.InputWarning, match=r"pass percent_scores=True\."):
        cb.evaluate(gt, found)


NAMES = ["x'$(y)'", 'a"b', "`id`", "back\\slash", "-dash", "a --relative b", "it's (--binary)", "a; b", "plain"]


posix_shell = pytest.mark.skipif(sys.platform == "win32", reason="splits the advice as a POSIX shell does")


@pytest.mark.parametrize(
    ("value", "word"),
    [
        ("tvmonitor=tv", "tvmonitor=tv"),
        ("men's shoe=shoe", '"men\'s shoe=shoe"'),
        ("a&b>c=50%", '"a&b>c=50%"'),
        *((value, "VALUE") for value in ('a"&b=c', "$(y)=c", "`n=c", "%PATH%=c")),
    ],
)
def test_on_windows_users_text_is_in_double_quotes_or_left_out(monkeypatch, value, word):
    monkeypatch.setattr("cocobridge._core.advice.sys", SimpleNamespace(platform="win32"))
    assert with_flags(flag(class_map=value)) == f"--class-map {word}"


@posix_shell
@pytest.mark.parametrize("name", NAMES)
def test_users_text_is_one_word_for_a_shell_and_one_string_in_python(name):
    value = f"{name}=cat"
    assert "=".join(shlex.split(with_flags(flag(class_map=value)))) == f"--class-map={value}"
    for advice in (flag(class_map=value), as_arguments({"class_map": value})):
        message = str(cb.InputError(f"No class is {name!r}. Pass {advice} to rename it, or {flag(relative=True)}."))
        parts = re.fullmatch(r"No class is (.*)\. Pass class_map=(.*) to rename it, or relative=True\.", message)
        assert list(map(ast.literal_eval, parts.groups())) == [name, value]


@posix_shell
@pytest.mark.parametrize("name", ["x'$(y)'", "-dash", "`id`"])
def test_the_advice_on_an_unknown_class_can_be_pasted(cli, tmp_path, name):
    gt = write_json(tmp_path / "gt.json", dataset([obj([0, 0, 9, 9])]))
    found = write_json(tmp_path / "found.json", [det([0, 0, 9, 9], 0.9, name)])
    proposed = re.search(r"Pass (.*) to rename it", cli("evaluate", gt, found).err)[1]
    words = shlex.split(proposed.replace("NAME", "cat"))
    assert cli("evaluate", gt, found, *words, "--json").json["fixed"]["micro"]["tp"] == 1
    with pytest.raises(cb.InputError) as refused:
        cb.evaluate(gt, found)
    assert f"Pass class_map={name + '=NAME'!r} to rename it or class_map={name + '='!r} to drop" in str(refused.value)
