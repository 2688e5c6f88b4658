"""`--help-json` describes what the parser takes."""

import inspect
import re

import cocobridge as cb
from cocobridge._cli.main import COMMANDS
from cocobridge._inference.layouts import LAYOUTS


def test_every_command_has_the_flags_of_its_help(cli):
    schema = cli("--help-json").json
    assert list(schema["commands"]) == list(COMMANDS)
    for name, command in schema["commands"].items():
        usage = cli(name, "--help").out.partition("\n\n")[0]
        flags = {flag for argument in command["arguments"] for flag in argument["flags"]}
        assert set(re.findall(r"(?<![\w-])--[\w-]+", usage)) <= flags
        assert all(argument["help"] for argument in command["arguments"])


def test_help_shows_one_tasks_flags_and_the_common_ones_first(cli):
    usual, depth = (cli("evaluate", *words, "--help").out.partition("\n\n")[2] for words in ([], ["--task", "depth"]))
    assert ("--box-format" in usual, "--align" in usual) == (True, False)
    assert ("--box-format" in depth, "--luma" in depth) == (False, False)
    assert depth.index("  --where") < depth.index("  --align")
    assert all(flag in cli("val", "--help").out for flag in ("--gt-box-format", "--align", "--luma"))


def test_a_flag_that_is_left_out_has_the_default_that_the_schema_shows(cli):
    """The function's own default holds then. These few are not passed on as they are, or are settled later."""
    others = {"report output", "val conf", "val max_det", "val meta", "val save_json", "convert meta"}
    for name, command in cli("--help-json").json["commands"].items():
        parameters = inspect.signature(getattr(cb, name)).parameters
        for argument in command["arguments"]:
            key, shown = argument["name"], argument["default"]
            if key in parameters and key != "task" and shown is not None and f"{name} {key}" not in others:
                assert shown == parameters[key].default, (name, key)


def test_types_defaults_and_choices(cli):
    schema = cli("--help-json").json
    val, convert, compare = (
        {argument["name"]: argument for argument in schema["commands"][name]["arguments"]}
        for name in ("val", "convert", "compare")
    )
    assert [val[name]["type"] for name in ("model", "conf", "imgsz", "json")] == [
        "string",
        "number",
        "integer",
        "boolean",
    ]
    assert (val["conf"]["default"], val["model"]["required"], val["meta"]["multiple"]) == (0.001, True, True)
    assert (convert["to"]["choices"], convert["iou_type"]["default"]) == (["coco", "yolo", "voc", "dota"], None)
    assert (convert["ground_truth"]["required"], convert["predictions"]["required"]) == (True, False)
    assert (compare["score_threshold"]["default"], compare["iou_threshold"]["default"]) == ("0.5", 0.5)
    assert compare["predictions"]["multiple"]
    assert schema["exit_codes"]["unusable"] == 4


def test_a_command_describes_its_flags_for_one_task(cli):
    def names(*words):
        return {argument["name"] for argument in cli(*words, "--help-json").json["arguments"]}

    tracking, depth = names("evaluate", "--task", "track"), names("diff", "--task", "depth")
    assert ("require" in tracking, "align" in tracking) == (True, False)
    assert ("align" in depth, "flips" in depth, "flips" in names("diff")) == (True, False, True)


def test_a_command_offers_only_the_tasks_that_it_works_for(cli):
    commands = cli("--help-json").json["commands"]
    offered = {
        name: next(each["choices"] for each in command["arguments"] if each["name"] == "task")
        for name, command in commands.items()
    }
    assert (offered["drift"], offered["tune"]) == (["detect", "classify"], ["detect"])
    assert offered["val"] == ["detect", "segment", "pose", "obb", *LAYOUTS]
    assert "align" not in [each["name"] for each in commands["drift"]["arguments"]]
    assert "score it with evaluate" in cli("val", "--model", "m", "--data", "d", "--task", "track").err
    assert cli("tune", "gt", "found", "--task", "track").err.endswith("diff, runs, report, explore.\n")
