"""Seeded tracks in MOTChallenge's and KITTI's layouts. `RandomState` promises the same numbers in every NumPy."""

import numpy as np
import pytest

import cocobridge as cb
from tests.support import FIXTURES
from tests.tasks.files import write

REFERENCES, STORED_SEEDS = FIXTURES / "tracking/references.json", range(6)
KITTI_TYPES = ["Car", "Car", "Pedestrian", "Pedestrian", "Van", "Person", "Cyclist", "DontCare"]


def sequence(seed, harm=0.3, frames=24, objects=9):
    """Return rows of `frame, id, x, y, w, h` for the truth, which does not depend on the `harm`, and for a tracker.

    Objects crowd each other on a coarse grid, so that pairs compete and overlaps tie or lie exactly at a threshold.
    The truth has holes, and the tracker misses boxes and whole frames, reports some twice and changes ids.
    """
    random, truth, found = np.random.RandomState(seed), [], []
    lost = random.rand(frames + 1) < harm / 4
    for number in range(objects):
        start, step, size = random.randint(12, size=2) * 5, random.randint(-1, 2, 2), random.randint(4, 9, 2) * 5
        own = number
        for frame in range(random.randint(1, frames // 2), random.randint(frames // 2, frames) + 2):
            box, chances, noise = np.array([*start + step * frame, *size]), random.rand(4), random.randn(4)
            if chances[0] > 0.05:
                truth.append([frame, number, *box])
            own += objects * (chances[1] < harm / 3)
            if chances[2] > harm / 2 and not lost[frame]:
                box = box + (noise * harm * 2).round() * [5, 5, 0, 2.5]
                found.append([frame, own % (3 * objects), *box])
                found += [[frame, 100 + number, *box]] * int(chances[3] < harm / 4)
    found = np.array(found, float).reshape(-1, 6)
    return np.array(truth, float), found[np.random.RandomState(seed).permutation(len(found))]


def as_frames(rows, frames=24):
    """Return a dict of `boxes` and `ids` for each frame."""
    by_frame = (rows[rows[:, 0] == frame] for frame in range(1, frames + 1))
    return [{"boxes": np.hstack([own[:, 2:4], own[:, 2:4] + own[:, 4:6]]), "ids": own[:, 1]} for own in by_frame]


def as_text(rows, separator=","):
    return "".join(separator.join(c if isinstance(c, str) else f"{c:.10g}" for c in row) + "\n" for row in rows)


def save_mot(folder, seeds, harm=0.3, frames=24, *, jitter=0):
    """Write `gt` and `results`, with all of MOT17's kinds of rows, and return the two. `jitter` removes the ties."""
    for seed in seeds:
        (truth, found), name, random = sequence(seed, harm, frames), f"MOT17-{seed:02}", np.random.RandomState(seed)
        classes = random.choice([1, 1, 1, 1, 1, 1, 2, 3, 6, 7, 8, 12], 9)[truth[:, 1].astype(int)]
        flags = (classes == 1) ^ (random.rand(len(truth)) < 0.1)
        found[:, 2:] += jitter * random.rand(len(found), 4)
        scores = random.choice([-2, -1, 0, 0.5, 0.9], len(found))
        write(folder / f"gt/{name}/gt/gt.txt", as_text(np.column_stack([truth, flags, classes, np.ones(len(truth))])))
        write(folder / f"gt/{name}/seqinfo.ini", f"[Sequence]\nname={name}\nseqLength={frames}\n")
        write(folder / f"results/{name}.txt", as_text(np.column_stack([found, scores, -np.ones((len(found), 3))])))
    return folder / "gt", folder / "results"


def save_kitti(folder, seeds, harm=0.3, frames=24):
    """Write `training` and `results`, and return the two."""
    for seed in seeds:
        random = np.random.RandomState(seed)
        types = np.array([*KITTI_TYPES, "Car"])
        for rows, place in zip(sequence(seed, harm, frames), ("training/label_02", "results"), strict=True):
            lines = []
            for frame, number, x, y, width, height in rows:
                kind, levels = str(types[int(number) % 100 % 9]), [random.rand() < 0.1, random.randint(4)]
                if place == "results":
                    kind = {"Van": "Car", "Person": "Pedestrian", "DontCare": "Car"}.get(kind, kind)
                line = [frame - 1, -1 if kind == "DontCare" else number, kind, *levels, -10]
                lines.append([*line, x, y, x + width, y + height, *[-1] * 7, *[0.5] * (place == "results")])
            write(folder / f"{place}/{seed:04}.txt", as_text(lines, " "))
    listed = "".join(f"{seed:04} empty 000000 {frames:06}\n" for seed in seeds)
    write(folder / "training/evaluate_tracking.seqmap.training", listed)
    return folder / "training", folder / "results"


def assert_as_references(folder, expected):
    """`expected` is what `tests.live.tracking.references` gave for the files in `folder`."""

    def rows(table, *keys):
        return {tuple(row.pop(key) for key in keys): pytest.approx(row, abs=1e-12) for row in table.to_dict("records")}

    for rules in ("mot15", "mot17", "mot20"):
        result = cb.evaluate(folder / "mot/gt", folder / "mot/results", task="track", rules=rules)
        ours = rows(result.tables["per_sequence"], "sequence")
        ours["COMBINED_SEQ",] = pytest.approx(result.metrics, abs=1e-12)
        assert ours == {(name,): each["pedestrian"] for name, each in expected[rules].items()}
    result = cb.evaluate(folder / "kitti/training", folder / "kitti/results", task="track")
    combined = result.per_class.drop(columns="id").assign(sequence="COMBINED_SEQ")
    ours = rows(result.tables["per_sequence_and_class"], "sequence", "class") | rows(combined, "sequence", "name")
    assert ours == {(name, kind): each[kind] for name, each in expected["kitti"].items() for kind in each}
    for rules in ("motmetrics", "motmetrics-cleaned"):
        ends = cb.diff(folder / "untied/gt", folder / "untied/results", task="track", against=rules).metrics
        assert {name: ends[name]["framework"] for name in expected[rules]} == pytest.approx(expected[rules], abs=1e-12)
