"""`Result.flat()` goes into the real MLflow and TensorBoard, and comes out again."""

import mlflow
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

import cocobridge as cb
from tests.support import dataset, det, obj


@pytest.fixture
def flat():
    names = ("a|b (c)", "猫", "..", "x/y", "tram")
    gt = dataset([obj((0, 0, 9, 9), category) for category in range(1, 5)], names=names)
    return cb.evaluate(gt, [det((0, 0, 9, 9), 0.9)], by=["area", "file_name:^i"], resamples=0).flat(per_class=True)


def test_mlflow(flat, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    client = mlflow.MlflowClient(tmp_path.as_uri())
    run = client.create_run(client.create_experiment("scores")).info.run_id
    client.log_batch(run, [mlflow.entities.Metric(name, value, 0, 0) for name, value in flat.items()])
    assert client.get_run(run).data.metrics == flat


def test_tensorboard(flat, tmp_path):
    with SummaryWriter(tmp_path) as writer:
        for name, value in flat.items():
            writer.add_scalar(name, value, 0)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert {name: events.Scalars(name)[0].value for name in events.Tags()["scalars"]} == pytest.approx(flat)
