"""A tracker's frames get the same checks for chance and for a neighbouring image as the images of other tasks."""

import numpy as np
import pytest

import cocobridge as cb

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
FRAMES = np.arange(1, 61)


def warnings_of(tmp_path, shown, speed, noise=1.0):
    """Eight people walk to and fro. The predictions of each frame show the scene of the frame in `shown`."""
    random = np.random.default_rng(0)
    start, phase = random.uniform(100, 900, (8, 2)), random.uniform(0, 6, (8, 1))

    def write(name, scenes, noise, ending):
        places = [start + 40 * np.sin(speed * scene + phase) + random.normal(0, noise, (8, 2)) for scene in scenes]
        rows = [(frame, n, *xy) for frame, each in enumerate(places, 1) for n, xy in enumerate(each, 1)]
        (tmp_path / name).write_text(
            "".join(f"{frame},{n},{x:.2f},{y:.2f},40,80,{ending}\n" for frame, n, x, y in rows)
        )
        return tmp_path / name

    files = write("gt.txt", FRAMES, 0, "1,1,1"), write("found.txt", shown, noise, "0.9,-1,-1,-1")
    return [each.code for each in cb.evaluate(*files, task="track").warnings]


def test_shuffled_frames_are_at_chance(tmp_path):
    assert warnings_of(tmp_path, np.random.default_rng(1).permutation(FRAMES), speed=0.2) == ["at-chance"]


@pytest.mark.parametrize("offset", [-1, 1, 2])
def test_frames_that_are_numbered_otherwise(tmp_path, offset):
    assert warnings_of(tmp_path, FRAMES + offset, speed=0.9) == ["image-numbering"]


@pytest.mark.parametrize("speed", [0, 0.2, 0.9])
def test_a_weak_tracker_gets_neither(tmp_path, speed):
    assert warnings_of(tmp_path, FRAMES, speed, noise=14) == []
