"""What each of two gloo processes does in `test_training`."""

import json
import os
import warnings
from pathlib import Path

import torch
import torch.distributed as dist

import cocobridge as cb
from tests.api.test_evaluator import NAMES, epoch, fed, figures

PADDED = [[0, 2, 4, 6, 8, 10, 0], [1, 3, 5, 7, 9, 11, 1]]
SHARDINGS = {
    "padded": (PADDED, True, True),
    "padded, without ids": (PADDED, True, False),
    "shuffled blocks, ground truth once": ([[11, 3, 7, 0], [10, 9, 8, 6, 5, 4, 2, 1, 3]], False, True),
    "first rank empty": ([[], range(12)], True, True),
    "second rank empty, ground truth once": ([range(12), []], False, True),
}


def work(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    warnings.simplefilter("ignore", cb.InputWarning)
    dist.init_process_group("gloo", init_method=Path(folder, "meeting").as_uri(), rank=rank, world_size=2)
    gt, _, samples = epoch()
    found = {}
    for name, (shards, targets, ids) in SHARDINGS.items():
        own = [
            [{key: torch.tensor(array) for key, array in side.items()} for side in samples[i][:2]] + [samples[i][2]]
            for i in shards[rank]
        ]
        evaluator = cb.Evaluator(names=NAMES) if targets else cb.Evaluator(gt)
        found[name] = figures(fed(evaluator, own, targets=targets, ids=ids, size=2).compute())
    Path(folder, f"rank{rank}.json").write_text(json.dumps(found))
    dist.destroy_process_group()
