"""A real scheduler and real workers, on loopback and in another working folder."""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

import cocobridge as cb
from cocobridge._core.parallel import cluster
from tests.support import ROOT, read_json, write_json
from tests.tasks.scenes import NAMES, scene

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    return distributed.LocalCluster(n_workers=0, **options)


@pytest.fixture(scope="module")
def client():
    with scheduler() as local, distributed.Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def workers(client, tmp_path_factory):
    words = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address, "--no-nanny"]
    words += ["--host", "127.0.0.1", "--nthreads", "1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    place = {"cwd": tmp_path_factory.mktemp("worker"), "env": os.environ | {"PYTHONPATH": str(ROOT)}}
    started = [subprocess.Popen(words, stderr=subprocess.DEVNULL, **place) for _ in range(2)]
    try:
        client.wait_for_workers(2, timeout=120)
        yield started
    finally:
        for process in started:
            process.kill()
            process.wait()


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_every_way_in_gives_the_local_result(client, workers, files, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(files[0].parent)
    for name in ("a", "b"):
        cb.convert(*files[:2], output=tmp_path / f"runs/{name}.json")
    masks = [tmp_path / "truth", tmp_path / "found"]
    for folder, maps in zip(masks, scene("semantic"), strict=True):
        folder.mkdir()
        for name, pixels in maps.items():
            Image.fromarray(pixels.astype("uint8")).save(folder / f"{name}.png")
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    for words in (
        ("evaluate", "gt.json", "dt.json"),
        ("evaluate", "gt.json", "shards", "--iou-type", "segm"),
        ("evaluate", *masks, "--task", "semantic", "--names", tmp_path / "names.txt"),
        ("runs", os.path.relpath(tmp_path / "runs")),
    ):
        before = tasks_done(client)
        assert cli(*words, "--json", "--scheduler", client.scheduler.address).json == cli(*words, "--json").json
        assert tasks_done(client) >= before + 3


def test_bad_input_gets_the_local_error(client, workers, files, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_json(tmp_path / "0.json", read_json(files[1]))
    write_json(tmp_path / "1.json", [{"image_id": 101, "category_id": 1, "bbox": [1, 2, 3], "score": 1}])
    local = cli("evaluate", files[0], ".")
    assert "1.json record 1" in local.err
    assert cli("evaluate", files[0], ".", "--scheduler", client.scheduler.address) == local


def test_another_version_is_refused(client, workers, files, monkeypatch):
    monkeypatch.setattr(cluster, "__version__", "99.0")
    with pytest.raises(OSError, match=rf"127\.0\.0\.1.* needs cocobridge 99\.0, .* it is {cb.__version__}"):
        cb.evaluate(*files[:2], executor=client)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that this process alone has")
def test_a_path_that_workers_cannot_see_is_named(client, workers, files):
    with files[1].open() as file, os.fdopen(os.dup2(file.fileno(), 987)):
        with pytest.raises(OSError, match=r"cannot see /dev/fd/987\. Put the input where every worker"):
            cb.evaluate(files[0], "/dev/fd/987", executor=client)
        assert cb.evaluate(files[0], "/dev/fd/987").metrics["AP"] > 0


def test_an_unreachable_scheduler(files, cli, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        done = cli("evaluate", *files[:2], "--scheduler", address)
    assert (done.code, done.err.count("\n")) == (1, 1)
    assert f"No Dask scheduler answers at {address}" in done.err


def test_a_scheduler_without_workers_is_not_waited_for(files, monkeypatch):
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 0.2)
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.05)
    with scheduler() as local, distributed.Client(local) as idle, pytest.raises(OSError, match="no worker for"):
        cb.evaluate(*files[:2], executor=idle)


def test_a_worker_killed_in_the_middle_changes_nothing(client, workers, files):
    def slow_down():
        from cocobridge._core.parallel import cluster

        work = cluster.alone
        cluster.alone = lambda *given: time.sleep(0.05) or work(*given)

    client.run(slow_down)
    before = tasks_done(client)
    with ThreadPoolExecutor(1) as aside:
        scoring = aside.submit(cb.evaluate, *files[:2], executor=client)
        while tasks_done(client) < before + 4:
            assert not scoring.done()
        workers[0].kill()
        assert not scoring.done()
        assert scoring.result(timeout=60).to_dict() == cb.evaluate(*files[:2]).to_dict()
    assert len(client.nthreads()) == 1
