"""Every form of tracks gives the metrics of the same rows in a MOT file, and faulty ones are named."""

import pickle
import weakref
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from cocobridge._tasks.track.task import Track
from tests.support import read_json
from tests.tasks.files import codes, noted, photos, write
from tests.tasks.tracks import REFERENCES, as_frames, as_text, save_kitti, save_mot, sequence

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

NAME, SIZE = "MOT17-00", (256, 128)
TRUE, FOUND = sequence(0)
FOUND = FOUND[FOUND[:, 0].argsort(kind="stable")]
EXPECTED = pytest.approx(read_json(REFERENCES)["mot17"][NAME]["pedestrian"])


def track(*given, **options):
    return cb.evaluate(*given, task="track", **options)


@pytest.fixture
def truth(tmp_path):
    return save_mot(tmp_path, [0])[0]


class Results:
    """What is read of Ultralytics' class. A frame without confirmed tracks has boxes and no ids."""

    def __init__(self, frame, path="video.mp4", cars=0):
        boxes, ids = np.vstack([frame["boxes"], np.ones((cars, 4))]), [*frame["ids"], *range(900, 900 + cars)]
        found = {"xyxy": boxes, "id": ids, "cls": [0] * len(frame["ids"]) + [2] * cars}
        self.boxes = SimpleNamespace(**found if ids else {"xyxy": [[1, 2, 3, 4]], "id": None, "cls": [0]})
        self.orig_shape, self.names, self.path = SIZE[::-1], {0: "person", 2: "car"}, path


def detections(frame):
    return SimpleNamespace(xyxy=frame["boxes"], tracker_id=frame["ids"], class_id=None, data={})


def as_table(rows):
    corners = dict(zip(["x_min", "y_min", "x_max", "y_max"], [*rows.T[2:4], *rows.T[2:4] + rows.T[4:]], strict=True))
    return pd.DataFrame(corners | {"class_id": 0, "confidence": None, "tracker_id": rows[:, 1], "frame": rows[:, 0]})


IN_MEMORY = {
    "rows": lambda: FOUND,
    "lists": FOUND.tolist,
    "table": lambda: as_table(FOUND),
    "dicts": lambda: as_frames(FOUND),
    "numbered": lambda: dict(enumerate(as_frames(FOUND), 1)),
    "supervision": lambda: map(detections, as_frames(FOUND)),
    "ultralytics": lambda: map(Results, as_frames(FOUND)),
    "ultralytics, a photo at a time": lambda: [[Results(each)] for each in as_frames(FOUND)],
    "mmdetection": lambda: [
        {"pred_track_instances": {"bboxes": each["boxes"], "instances_id": each["ids"]}} for each in as_frames(FOUND)
    ],
}


@pytest.mark.parametrize("form", IN_MEMORY)
def test_live_output_alone_in_a_list_and_by_name(truth, form):
    make = IN_MEMORY[form]
    assert [track(truth, each).metrics for each in (make(), [make()], {NAME: make()})] == [EXPECTED] * 3


def test_the_ground_truth_as_an_array_or_a_table(truth):
    table = pd.read_csv(truth / NAME / "gt/gt.txt", names=["frame", "id", *"xywh", "flag", "class", "visibility"])
    assert [track({NAME: each}, FOUND).metrics for each in (table, table.to_numpy())] == [EXPECTED] * 2


def test_a_stream_keeps_no_frame(truth):
    alive = weakref.WeakSet()

    def stream():
        for frame in as_frames(FOUND):
            alive.add(results := Results(frame))
            assert len(alive) <= 3
            yield results

    assert track(truth, stream()).metrics == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        as_text(FOUND, " "),
        as_text(FOUND, "\t"),
        as_text(FOUND, ", "),
        as_text(FOUND, ";").replace(".", ","),
        as_text([[f"{cell:.18e}" for cell in row] for row in FOUND]),
        "\ufeff" + as_text(FOUND).replace("\n", ",1,-1,-1,-1\r\n"),
        "My tracker\nframe,id,x,y,w,h\n\n" + as_text(FOUND).replace("\n", ",\n\n"),
        as_table(FOUND).to_csv(index=False),
        as_table(FOUND).eval("frame_index = frame - 1").drop(columns="frame").to_csv(sep=";"),
    ],
    ids=range(9),
)
def test_files_as_they_are_saved(truth, tmp_path, text):
    assert track(truth, write(tmp_path / "any name.txt", text)).metrics == EXPECTED


@pytest.mark.parametrize(("stem", "score"), [(NAME + "_{}", [0.9]), ("{:06}", [])])
def test_the_label_files_of_ultralytics(truth, tmp_path, stem, score):
    for frame in range(1, 25):
        rows = [
            [0, *np.divide([x + w / 2, y + h / 2, w, h], SIZE * 2), *score, number]
            for _, number, x, y, w, h in FOUND[FOUND[:, 0] == frame]
        ]
        write(tmp_path / f"track/labels/{stem.format(frame)}.txt", as_text(rows or [[0, *[0.5] * 4, *score]], " "))
    with pytest.raises(cb.InputError, match="fractions of the frame, whose size is unknown"):
        track(truth, tmp_path / "track")
    folder = photos(tmp_path / "photos", [f"{NAME}/img1/000001"], SIZE)
    assert track(truth, tmp_path / "track", image_dir=folder).metrics == EXPECTED
    write(truth / NAME / "seqinfo.ini", "[Sequence]\nimWidth=256\nimHeight=128\n")
    assert track(truth, tmp_path / "track").metrics == EXPECTED


def test_other_classes_are_left_out_only_where_the_truth_is_known_to_be_of_people(truth):
    frames = [Results(each, cars=1) for each in as_frames(FOUND)]
    result = track(truth, frames)
    assert (result.metrics, "people-only" in noted(result)) == (EXPECTED, True)
    with pytest.raises(cb.InputError, match=r"several-classes.*person, car.*person=pedestrian"):
        track(TRUE, frames)
    people = track(TRUE, FOUND).metrics
    for class_map in ("person=pedestrian,*=", "car=", {2: None}):
        assert track(TRUE, frames, class_map=class_map).metrics == people
    for options in ({"allow": "several-classes"}, {"class_map": "*=pedestrian"}, {"class_map": "Car=person"}):
        assert track(TRUE, frames, **options).metrics["FP"] == people["FP"] + 24


def test_a_class_map_that_leaves_several_classes_does_not_hide_them(truth):
    frames = [Results(each, cars=1) for each in as_frames(FOUND)]
    assert track(truth, frames, class_map="bird=").metrics == EXPECTED
    assert codes(track(TRUE, frames, class_map="person=pedestrian")) == ["several-classes"]


@pytest.mark.parametrize("order", ["frame,id,x,y,w,h", "id,frame,x,y,w,h", "frame,id,class,x,y,w,h"])
@pytest.mark.parametrize("index", [False, True])
def test_a_header_says_where_the_columns_are(truth, tmp_path, order, index):
    table = pd.DataFrame(FOUND[:, :6], columns=["frame", "id", *"xywh"]).assign(**{"class": 0})
    table[order.split(",")].to_csv(tmp_path / "tracks.csv", index=index)
    assert track(truth, tmp_path / "tracks.csv").metrics == EXPECTED


def test_live_output_on_kitti(tmp_path):
    truth, results = save_kitti(tmp_path, [0])
    table = pd.read_csv(results / "0000.txt", sep=" ", header=None)
    labels = table[2].map({"Pedestrian": 0, "Cyclist": 1, "Car": 2})
    frames = [
        {"boxes": table.loc[rows, 6:9].to_numpy(), "ids": table[1][rows], "labels": labels[rows]}
        for rows in (table[0] == frame for frame in range(24))
    ]
    expected = track(truth, results).metrics
    assert track(truth, frames, names=["person", "bicycle", "car"]).metrics == expected
    for each in (frames, results):
        assert track(truth, each, class_map="0=pedestrian,2=car,*=").metrics == expected
    assert track(truth, frames, names=["Person", "bicycle", "my car"], class_map="my_car=Car,*=").metrics == expected
    with pytest.raises(cb.OptionError, match="The closest name is 'pedestrian'"):
        track(truth, frames, class_map="0=pedestrain,2=car,*=")
    with pytest.raises(cb.InputError, match="does not name its classes"):
        track(truth, frames)


@pytest.mark.parametrize("truth_given", ["once", "with each batch"])
def test_an_evaluator_joins_frames_over_batches_and_workers(truth, truth_given):
    once, frames = truth_given == "once", list(enumerate(zip(as_frames(FOUND), as_frames(TRUE), strict=True), 1))
    first, second = (cb.Evaluator(truth if once else None, task="track") for _ in range(2))
    for number, (found, true) in frames[::-2]:
        first.update([Results(found, f"/data/{NAME}/img1/{number:06}.jpg")], None if once else [true])
    for number, (found, true) in [*frames[::2], frames[1]]:
        second.update(detections(found), None if once else true, image_ids=[(NAME, number)])
    first.merge(pickle.loads(pickle.dumps(second)))
    assert first.compute().metrics == (EXPECTED if once else track(TRUE, FOUND).metrics)
    with pytest.raises(cb.InputError, match="Nothing says which frame of which sequence"):
        first.update(as_frames(FOUND), None if once else as_frames(TRUE))


def test_an_evaluator_keeps_frame_numbers_from_zero():
    evaluator = cb.Evaluator(task="track")
    evaluator.update(as_frames(FOUND), as_frames(TRUE), image_ids=[("a", number) for number in range(24)])
    frames = track(TRUE, FOUND).tables["switches"]["frame"] - 1
    assert evaluator.compute().tables["switches"]["frame"].tolist() == frames.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "2,5,0,0,9,9\n1,5,0,0,9,9\n2,5,7,0,9,9\n",
            "line 3: the id 5 appears twice in frame 2. It first appears at .*line 1",
        ),
        ("1,5,0,0,9,9\n\n25,5,0,0,9,9\n", "line 3: the frame is 25, but this sequence's frames run from 1 to 24"),
        ("0,5,0,0,9,9\n", "line 1: the frame is 0"),
        ("1,-1,0,0,9,9,0.9\n1,-1,5,0,9,9,0.8\n", "hold a detector's boxes.*task='detect'"),
        ("1,5,0,0,9,9,1\n2,5,0,0,9,9", "line 2: there are 6 columns, but 7 in other rows"),
        ("1,5,0,0,9\n", "line 1: expected `frame,id,x,y,w,h"),
        ("1,5.5,0,0,9,9\n", "line 1: the id is 5.5"),
        ("1,5,0,0,9,9\n2,5,nan,0,9,9\n", "line 2: the box holds NaN"),
        ("1,5,0,0,9,9\n2,5,a,0,9,9\n", "line 2: 'a' is not a number"),
        ("video,frame,id,x1,y1,x2,y2\na,1,5,0,0,9,9\nb,1,6,0,0,9,9\n", "holds several sequences"),
        ('[{"image_id": 1, "bbox": [0, 0, 9, 9]}]', "holds no tracks.*task='detect'"),
    ],
)
def test_a_faulty_file_is_named(truth, tmp_path, text, message):
    with pytest.raises(cb.InputError, match=message):
        track(truth, write(tmp_path / "faulty.txt", text))


def test_sides_that_do_not_belong_together(tmp_path):
    truth, results = save_mot(tmp_path, [0, 1])
    with pytest.raises(cb.InputError, match=r"No sequence of .*MOT17-01.* is named like"):
        track(truth / NAME, results / "MOT17-01.txt")
    with pytest.raises(cb.InputError, match="Give the ground truth first"):
        track(write(tmp_path / "scored.txt", "1,5,0,0,9,9,0.9\n"), truth / NAME / "gt/gt.txt")
    (results / "MOT17-01.txt").unlink()
    with pytest.raises(cb.InputError, match="no predictions for 1 of 2 sequences: MOT17-01") as error:
        track(truth, results)
    assert track(truth, results, **error.value.fix).metrics == EXPECTED


def test_a_run_that_was_cut_off_stops_and_one_past_the_labels_warns(truth):
    with pytest.raises(cb.InputError, match=r"partial-predictions.*12 frames, but the sequence has 24"):
        track(truth, as_frames(FOUND)[::2])
    whole = np.array([(frame, n, 20 * n, 0, 10, 10) for frame in range(1, 61) for n in range(6)])
    with pytest.raises(cb.InputError, match=r"partial-predictions.*only the frames 1 to 30, but 50%"):
        track(whole, whole[:180])
    assert (codes(track(whole[:180], whole)), codes(track(whole, whole[30:]))) == (["extra-images"], [])


def test_another_layout_of_the_boxes_stops_with_its_fix():
    truth, found = (each + np.array([0, 0, 200, 200, 0, 0]) for each in (TRUE, FOUND))
    corners = np.hstack([found[:, :4], found[:, 2:4] + found[:, 4:]])
    with pytest.raises(cb.InputError, match="box-format") as stop:
        track(truth, corners)
    assert track(truth, corners, **stop.value.fix).metrics == track(TRUE, FOUND).metrics
    assert codes(track(truth, FOUND)) == ["tracks-far-off"]


def test_tracks_that_are_scored_as_detections_are_pointed_to_the_task(tmp_path):
    truth = write(tmp_path / "gt.txt", "1,1,0,0,90,90,1,1,1\n")
    for number, notes in ((7, ["tracks-as-detections"]), (-1, [])):
        result = cb.evaluate(truth, write(tmp_path / "found.txt", f"1,{number},0,0,90,90,0.9,-1,-1,-1\n"))
        assert [each.code for each in result.notes if "task='track'" in each.message] == notes
    with pytest.raises(cb.InputError, match="seems to be for tracking"):
        cb.evaluate(*save_kitti(tmp_path / "kitti", [0]))
    own_classes = write(tmp_path / "own/gt.txt", "1,1,0,0,90,90,1,1,1\n1,2,100,0,90,90,1,3,1\n")
    with pytest.raises(cb.InputError, match=r"does not have: 'pedestrian'.*task='track'"):
        cb.evaluate(own_classes, write(tmp_path / "found.txt", "1,7,0,0,90,90,0.9,-1,-1,-1\n"))


def test_the_boxes_of_a_switch_can_be_drawn(truth):
    photos(truth / NAME / "img1", ["000005"])
    run = Track({}).read(truth, {NAME: FOUND}).score()
    switch, pair = run.result.tables["switches"].iloc[0], run.paired.by_name()[NAME]
    before, after = (run.task.boxes_in(pair, switch[key]) for key in ("old_frame", "frame"))
    assert (before.photo, after.photo.name, switch["true_id"] in after.true_ids) == (None, "000005.jpg", True)
    assert (switch["old_id"] in before.predicted_ids, switch["new_id"] in after.predicted_ids) == (True, True)
    assert after.predicted_xyxy.tolist() == as_frames(FOUND)[4]["boxes"].tolist()
