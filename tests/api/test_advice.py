"""Advice names flags on the command line, and keywords in Python."""

import ast
import pickle
import re
import shlex

import pytest

import cocobridge as cb
from cocobridge._core.advice import as_arguments, quoted_flag
from tests.support import dataset, det, obj, write_json


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("Pass --box-format xyxy --relative.", "Pass box_format='xyxy', relative=True."),
        ("Pass --no-relative.", "Pass relative=False."),
        ("Pass --input-size 640x480 --letterbox centre.", "Pass input_size='640x480', letterbox='centre'."),
        ("Pass --max-dets 300 to keep them.", "Pass max_dets=300 to keep them."),
        ("Pass --resize-masks to stretch them.", "Pass resize_masks=True to stretch them."),
        ("Pass --image-dir with the folder.", "Pass `image_dir` with the folder."),
        ("Pass --labels or --names; or --class-map '*='.", "Pass `labels` or `names`; or class_map='*='."),
        ("Run `cocobridge convert GT --to yolo`.", "Run `cocobridge convert GT --to yolo`."),
        ("runs/a--best.json and --x/y.json", "runs/a--best.json and --x/y.json"),
    ],
)
def test_flags_become_keywords(flags, keywords):
    warning = pickle.loads(pickle.dumps(cb.InputWarning("code", flags)))
    assert (warning.message, str(cb.InputError(flags))) == (keywords, keywords)
    assert warning.to_dict()["message"] == flags


def test_the_command_line_keeps_flags_and_python_does_not(cli, tmp_path):
    gt = write_json(tmp_path / "gt.json", dataset([obj([0, 0, 9, 9])]))
    found = write_json(tmp_path / "found.json", [det([0, 0, 9, 9], 40)])
    assert "pass --percent-scores." in cli("evaluate", gt, found).err
    with pytest.warns(cb.InputWarning, match=r"pass percent_scores=True\."):
        cb.evaluate(gt, found)


NAMES = ["x'$(y)'", 'a"b', "`id`", "back\\slash", "-dash", "a --relative b", "it's (--binary)", "a; b", "plain"]


@pytest.mark.parametrize("name", NAMES)
def test_users_text_is_one_word_for_a_shell_and_one_string_in_python(name):
    value = f"{name}=cat"
    assert "=".join(shlex.split(quoted_flag("class_map", value))) == f"--class-map={value}"
    for advice in (quoted_flag("class_map", value), as_arguments({"class_map": value})):
        message = str(cb.InputError(f"No class is {name!r}. Pass {advice} to rename it, or --relative."))
        parts = re.fullmatch(r"No class is (.*)\. Pass class_map=(.*) to rename it, or relative=True\.", message)
        assert list(map(ast.literal_eval, parts.groups())) == [name, value]


@pytest.mark.parametrize("name", ["x'$(y)'", "-dash", "`id`"])
def test_the_advice_on_an_unknown_class_can_be_pasted(cli, tmp_path, name):
    gt = write_json(tmp_path / "gt.json", dataset([obj([0, 0, 9, 9])]))
    found = write_json(tmp_path / "found.json", [det([0, 0, 9, 9], 0.9, name)])
    proposed = re.search(r"Pass (.*) to rename it", cli("evaluate", gt, found).err)[1]
    words = shlex.split(proposed.replace("NAME", "cat"))
    assert cli("evaluate", gt, found, *words, "--json").json["fixed"]["micro"]["tp"] == 1
    with pytest.raises(cb.InputError) as refused:
        cb.evaluate(gt, found)
    assert f"Pass class_map={name + '=NAME'!r} to rename it, class_map={name + '='!r} to drop" in str(refused.value)
