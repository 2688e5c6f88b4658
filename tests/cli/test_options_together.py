"""Options, rules and formats that work alone also work together."""

import pytest

import cocobridge as cb
from tests import official_sets as sets
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json
from tests.tasks.files import write

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

FILES = FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json"


@pytest.mark.parametrize("typeset", ["--markdown", "--latex"])
def test_two_formats_for_stdout_are_refused_before_anything_is_written(cli, tmp_path, typeset):
    outcome = cli("evaluate", *FILES, "--json", typeset, "--csv", tmp_path / "classes.csv")
    assert outcome.code == 2
    assert "Choose one" in outcome.err
    assert not (tmp_path / "classes.csv").exists()


def test_a_shortened_list_says_how_many_are_left_out(cli, tmp_path):
    truth = write_json(tmp_path / "gt.json", dataset([obj((0, 0, 9, 9))], names=list("abcdefghijklmno")))
    found = write_json(tmp_path / "dt.json", [det((0, 0, 9, 10), 0.9)])
    assert cli("evaluate", truth, found, "--where", "class=z").err.endswith("'l' and 3 more.\n")


def sequence(folder, info):
    """One person in two frames, whose id the tracker changes."""
    write(folder / "train/walk/seqinfo.ini", info)
    write(folder / "train/walk/gt/gt.txt", "1,1,10,10,20,40,1,1,1\n2,1,12,10,20,40,1,1,1\n")
    write(folder / "found/walk.txt", "1,1,10,10,20,41,0.9,-1,-1,-1\n2,2,12,10,20,41,0.8,-1,-1,-1\n")
    return folder / "train", folder / "found"


@pytest.mark.parametrize(
    "info",
    [
        "[Sequence]\nseqLength=5\nimWidth=64\nimHeight=96\n",
        "[Sequence]\r\nSEQLENGTH : 5\r\nimwidth: 64\r\nimheight: 96\r\n",
        "[Sequence]\nname=\nseqLength = 5 ; frames\nimWidth=64\nimHeight=96",
    ],
)
def test_detection_and_tracking_read_the_same_from_seqinfo(tmp_path, info):
    truth, found = sequence(tmp_path, info)
    cb.convert(truth, output=tmp_path / "gt.json")
    assert [(each["width"], each["height"]) for each in read_json(tmp_path / "gt.json")["images"]] == [(64, 96)] * 5
    write(found / "walk.txt", "1,1,10,10,20,41,0.9,-1,-1,-1\n5,1,12,10,20,41,0.8,-1,-1,-1\n")
    assert cb.evaluate(truth, found, task="track").metrics["FP"] == 1
    write(found / "walk.txt", "1,1,10,10,20,41,0.9,-1,-1,-1\n6,1,12,10,20,41,0.8,-1,-1,-1\n")
    with pytest.raises(cb.InputError, match="frame"):
        cb.evaluate(truth, found, task="track")


def test_typeset_counts_have_no_decimals(tmp_path):
    table = cb.evaluate(*sequence(tmp_path, ""), task="track").to_markdown().splitlines()
    row = dict(zip(table[0].split(" | "), table[2].split(" | "), strict=True))
    assert (row["IDSW"], row["TP"], row["MOTA"]) == ("1", "2", "0.500")


def test_drift_joins_class_names_between_labels_and_predictions(tmp_path):
    """One side lists its classes, and the other writes a name on each line."""
    write(tmp_path / "label_2/000000.txt", sets.kitti_line("Car", (10, 10, 50, 50)))
    write(tmp_path / "data/000000.txt", sets.kitti_line("Van", (10, 10, 50, 50), score=0.9))
    found = cb.drift(tmp_path / "label_2", tmp_path / "data")
    assert found.metrics["class_changed"] == 1


def test_keys_that_name_no_shape_are_not_taken_for_keypoints():
    found = cb.diff(*FILES, reported=cb.evaluate(*FILES).metrics)
    assert found.passed
    assert "output-not-compared" not in [each.code for each in found.warnings]


def test_what_drift_advises_for_trackers_works(cli, tmp_path):
    truth, found = sequence(tmp_path, "")
    advice = cli("drift", found, found, "--task", "track").err
    assert "leave out --task" in advice
    assert "compare GT OLD NEW --task track" in advice
    assert cli("drift", found, found).code == cli("compare", truth, found, found, "--task", "track").code == 0


def test_maps_of_labels_for_cityscapes_lead_to_their_task(tmp_path):
    with pytest.raises(cb.InputError) as stop:
        cb.evaluate(*sets.cityscapes_semantic(tmp_path, range(4)))
    assert stop.value.fix == {"task": "semantic"}
