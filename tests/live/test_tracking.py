"""Tracking beside the real TrackEval and py-motmetrics, and on the real output of Ultralytics and supervision."""

import os
import shutil
from pathlib import Path

import motmetrics
import numpy as np
import pytest
import supervision as sv
import torch
from mmengine.runner import Runner
from PIL import Image
from torch import nn
from trackers import ByteTrackTracker

import cocobridge as cb
from tests.live.trackeval_metrics import by_trackeval
from tests.live.tracking import by_motmetrics, references
from tests.tasks.files import write
from tests.tasks.tracks import as_frames, as_text, assert_as_references

pytestmark = pytest.mark.filterwarnings("ignore")

TUD = {"TUD-Campus": 71, "TUD-Stadtmitte": 179}
WIDTH, HEIGHT = 640, 480


@pytest.mark.parametrize("case", range(int(os.environ.get("COCOBRIDGE_CASES", 8))))
def test_generated_tracks(case, tmp_path):
    assert_as_references(tmp_path, references(tmp_path, range(10 + 3 * case, 13 + 3 * case), 0.1 + case % 8 / 10))


@pytest.fixture
def tud(tmp_path):
    """Lay out the two real sequences of MOT15 that py-motmetrics ships, as TrackEval wants them."""
    (tmp_path / "results").mkdir()
    for name, frames in TUD.items():
        shipped = Path(motmetrics.__file__).parent / "data" / name
        write(tmp_path / f"gt/{name}/gt/gt.txt", (shipped / "gt.txt").read_text())
        info = f"[Sequence]\nseqLength={frames}\nimWidth={WIDTH}\nimHeight={HEIGHT}\n"
        write(tmp_path / f"gt/{name}/seqinfo.ini", info)
        shutil.copy(shipped / "test.txt", tmp_path / f"results/{name}.txt")
    return tmp_path / "gt", tmp_path / "results"


def test_the_tud_sequences(tud):
    expected, result = by_trackeval(*tud, "mot15"), cb.evaluate(*tud, task="track")
    assert (result.rules, result.warnings) == ("mot15", ())
    assert result.metrics == pytest.approx(expected["COMBINED_SEQ"]["pedestrian"], abs=1e-12)
    for name in TUD:
        shipped = Path(motmetrics.__file__).parent / "data" / name
        alone = cb.evaluate(shipped / "gt.txt", shipped / "test.txt", task="track")
        assert alone.metrics == pytest.approx(expected[name]["pedestrian"], abs=1e-12)
    assert cb.diff(*tud, task="track", against="motmetrics", reported=by_motmetrics(*tud)).passed


@pytest.fixture
def campus(tud):
    """Return the folder of one sequence, and the detections of each frame for a tracker to follow."""
    shutil.rmtree(tud[0] / "TUD-Stadtmitte")
    rows = np.loadtxt(tud[1] / "TUD-Campus.txt", delimiter=",")
    return tud[0], [frame["boxes"] for frame in as_frames(rows, TUD["TUD-Campus"])]


def of_tracks(truth, frames):
    """Score each frame's corners and ids with TrackEval."""
    rows = [
        [number, each, *box[:2], *(box[2:] - box[:2]), 1, -1, -1, -1]
        for number, (boxes, ids) in enumerate(frames, 1)
        for box, each in zip(np.asarray(boxes, float), ids, strict=True)
    ]
    results = write(truth.parent / "tracked/TUD-Campus.txt", as_text(rows)).parent
    expected = by_trackeval(truth, results, "mot15")["COMBINED_SEQ"]["pedestrian"]
    assert expected["HOTA"] > 0.2
    return expected


def test_supervision(campus, tmp_path):
    (truth, detections), tracker, tracked = campus, ByteTrackTracker(), []
    with sv.CSVSink(str(tmp_path / "tracks.csv")) as sink:
        for index, boxes in enumerate(detections):
            found = sv.Detections(boxes, confidence=np.full(len(boxes), 0.9), class_id=np.zeros(len(boxes), int))
            tracked.append(tracker.update(found))
            sink.append(tracked[-1], {"frame_index": index})
    confirmed = [each[each.tracker_id >= 0] for each in tracked]
    expected = pytest.approx(of_tracks(truth, [(each.xyxy, each.tracker_id) for each in confirmed]), abs=1e-6)
    assert cb.evaluate(truth, iter(tracked), task="track").metrics == expected
    assert cb.evaluate(truth, tmp_path / "tracks.csv", task="track").metrics == expected


class Replay(nn.Module):
    """Takes the place of a network's forward pass, and gives the next frame's detections as its raw output."""

    def __init__(self, detections):
        super().__init__()
        self.waiting = iter(detections)

    def forward(self, images, *_, **__):
        boxes = torch.tensor(next(self.waiting) if images.any() else np.zeros((0, 4)), dtype=torch.float32)
        raw = torch.zeros(1, 84, 100)
        raw[0, :4, : len(boxes)] = torch.cat([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], 1).T
        raw[0, 4, : len(boxes)] = 0.9
        return raw


@pytest.mark.parametrize("source", ["photos", "video"])
def test_ultralytics(campus, tmp_path, monkeypatch, source):
    from ultralytics import YOLO
    from ultralytics.engine.predictor import BasePredictor

    (truth, detections), frame = campus, np.full((HEIGHT, WIDTH, 3), 128, np.uint8)
    path = truth / "TUD-Campus/img1" if source == "photos" else tmp_path / "TUD-Campus.avi"
    if source == "photos":
        path.mkdir()
        for number in range(len(detections)):
            Image.fromarray(frame).save(path / f"{number + 1:06}.jpg")
    else:
        with sv.VideoSink(str(path), sv.VideoInfo(WIDTH, HEIGHT, 25), "MJPG") as sink:
            for _ in detections:
                sink.write_frame(frame)
    replay = Replay(detections)
    monkeypatch.setattr(BasePredictor, "inference", lambda _, images, *__, **___: replay(images))
    saving = {"save_txt": True, "save_conf": source == "video", "project": tmp_path, "name": "run", "verbose": False}
    results = YOLO("yolo11n.yaml").track(path, tracker="bytetrack.yaml", **saving)
    expected = of_tracks(truth, [(each.boxes.xyxy, each.boxes.id) for each in results])
    assert cb.evaluate(truth, (each for each in results), task="track").metrics == pytest.approx(expected, abs=1e-6)
    assert cb.evaluate(truth, tmp_path / "run", task="track").metrics == pytest.approx(expected, abs=1e-5)
    evaluator = cb.Evaluator(truth, task="track")
    for number, each in enumerate(results, 1):
        evaluator.update([each], image_ids=None if source == "photos" else [("TUD-Campus", number)])
    assert evaluator.compute().metrics == pytest.approx(expected, abs=1e-6)


def test_the_log_of_mmdetection(campus, tmp_path):
    """Its own metric scores a replayed tracker inside its own runner, which writes the log."""
    from mmdet.evaluation import MOTChallengeMetric
    from mmdet.structures import DetDataSample, TrackDataSample
    from mmengine.model import BaseModel
    from mmengine.structures import InstanceData

    truth, results = campus[0], tmp_path / "results/TUD-Campus.txt"
    true, found = (np.loadtxt(path, delimiter=",") for path in (truth / "TUD-Campus/gt/gt.txt", results))
    true[:, 2:6] = true[:, 2:6].round()  # It writes the true boxes in whole pixels.
    write(truth / "TUD-Campus/gt/gt.txt", as_text(true))
    samples = []
    for index, (target, each) in enumerate(zip(as_frames(true, 71), as_frames(found, 71), strict=True)):
        fixed = {"mot_conf": 1, "category_id": 1, "visibility": 1}
        instances = [{"instance_id": n, "bbox": box, **fixed} for box, n in zip(*target.values(), strict=True)]
        about = {"img_path": f"TUD-Campus/img1/{index + 1:06}.jpg", "frame_id": index, "instances": instances}
        boxes, ids = map(torch.tensor, each.values())
        tracks = InstanceData(bboxes=boxes, instances_id=ids.long(), scores=torch.ones(len(ids)))
        samples.append(DetDataSample(metainfo=about | {"ori_video_length": 71}, pred_track_instances=tracks))

    class Tracker(BaseModel):
        def test_step(self, batch):
            return [TrackDataSample(video_data_samples=samples)]

        forward = test_step

    metric = MOTChallengeMetric(benchmark="MOT15", outfile_prefix=str(tmp_path / "mmdet"))
    loader = torch.utils.data.DataLoader([0])
    Runner(Tracker(), str(tmp_path / "work"), test_dataloader=loader, test_cfg={}, test_evaluator=[metric]).test()
    for report in (*tmp_path.glob("work/*/*.log"), *tmp_path.glob("work/*/*.json")):
        diff = cb.diff(truth, samples, task="track", reported=report)
        assert (diff.passed, sum(each["reported"] is not None for each in diff.metrics.values())) == (True, 18)
    assert report.suffix == ".json"
