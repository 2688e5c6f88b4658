"""What Windows and NCCL ask of a caller, with stand-ins for both."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import cocobridge as cb
from cocobridge._core.parallel import pools


def test_windows_gets_at_most_61_processes(monkeypatch):
    asked = []

    def pool(count, *_, **__):
        asked.append(count)
        return ThreadPoolExecutor(1)

    monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor", pool)
    monkeypatch.setattr(pools, "sys", SimpleNamespace(platform="win32"))
    with pools.spawned(64, abs, [-3]) as result_of:
        assert (result_of(0), asked) == (3, [61])


@pytest.mark.parametrize(("current", "in_use", "expected"), [(0, [], 2), (0, [3], 3), (0, [0, 2], 2), (1, [1], 1)])
def test_nccl_gathers_through_the_ranks_own_gpu(monkeypatch, current, in_use, expected):
    devices, used = [current], []

    @contextmanager
    def device(gpu):
        devices.append(gpu)
        yield
        devices.pop()

    cuda = SimpleNamespace(device=device, device_count=lambda: 4, current_device=lambda: devices[-1])
    cuda.memory_allocated = in_use.count
    ranks = SimpleNamespace(is_available=lambda: True, is_initialized=lambda: True, get_world_size=lambda: 1)
    vars(ranks).update(get_backend=lambda: "nccl", get_rank=lambda: 6)
    ranks.all_gather_object = lambda *_: used.append(devices[-1])
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    monkeypatch.setitem(sys.modules, "torch.distributed", ranks)
    monkeypatch.setenv("LOCAL_RANK", "2")
    evaluator = cb.Evaluator(task="classify")
    evaluator.update([[0.9, 0.1], [0.2, 0.8]], [0, 1])
    assert (evaluator.compute().metrics["accuracy_top1"], used, devices) == (1, [expected], [current])
