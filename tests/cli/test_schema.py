"""`--help-json` describes what the parser takes."""

import re

from cocobridge._cli.main import COMMANDS


def test_every_command_has_the_flags_of_its_help(cli):
    schema = cli("--help-json").json
    assert list(schema["commands"]) == list(COMMANDS)
    for name, command in schema["commands"].items():
        usage = cli(name, "--help").out.partition("\n\n")[0]
        flags = {flag for argument in command["arguments"] for flag in argument["flags"]}
        assert set(re.findall(r"(?<![\w-])--[\w-]+", usage)) <= flags
        assert all(argument["help"] for argument in command["arguments"])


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
    assert compare["predictions"]["multiple"]
    assert schema["exit_codes"]["unusable"] == 4
