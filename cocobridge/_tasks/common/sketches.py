"""Small samples of each image's two maps, which are used to check a whole run for chance and for alignment."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._checks.chance import SURE, AgainstChance, Agreement, spread_out
from cocobridge._checks.moves import SMALL_SHIFT, TURNS, Placement
from cocobridge._core.arrays import Floats, Ints, middle, ratio
from cocobridge._core.findings import Finding

Values = NDArray[np.float32]
"""Class numbers or measurements, with NaN where nothing is scored."""
Reader = Callable[[Ints, Ints], NDArray[Any]]
"""From rows and columns to a map's values there."""

_COARSE, _FINE = 16, 48
"""The samples along each side of a map. Every third of the fine ones is a coarse one."""
_REACH = 3
_PATCHES, _PLACES = 200, 3000
_MOST_INSPECTED = 12
_CENTRES = (np.arange(_FINE) + 0.5) / _FINE
_SCRAMBLED = np.arange(_FINE**2) * 1009 % _FINE**2
_WHOLE = np.array([0.0, 1, 0, 1])
"""A window of the prediction: its left, right, top and bottom, in fractions."""
_STEPS = np.array([*np.eye(4), (1, 1, 0, 0), (0, 0, 1, 1), (0, 1, 0, 1), (-1, 1, -1, 1)])


class Sketch(NamedTuple):
    truth: Values
    prediction: Values
    """Both maps are sampled on an even grid, which is finer for the few images that are inspected."""
    true_patches: Values | None = None
    patches: Values | None = None
    """For an inspected image, small squares of pixels from the places where the truth changes most."""
    size_wh: tuple[int, int] = (0, 0)

    @staticmethod
    def of(truth: Reader, prediction: Reader, shape: Sequence[int], *, inspected: bool, classes: bool) -> "Sketch":
        height, width = shape[:2]
        centres = _CENTRES if inspected else _CENTRES[1::3]
        grid = (centres * height).astype(np.int64)[:, None], (centres * width).astype(np.int64)[None]
        true, predicted = (read(*grid).astype(np.float32) for read in (truth, prediction))
        if not inspected or min(height, width) <= 2 * _REACH:
            return Sketch(true, predicted)
        inner = height - 2 * _REACH, width - 2 * _REACH
        places = np.random.default_rng(0).choice(inner[0] * inner[1], min(inner[0] * inner[1], _PLACES), replace=False)
        y, x = places // inner[1] + _REACH, places % inner[1] + _REACH
        steps = np.abs([truth(y, x + 2) * 1.0 - truth(y, x - 2), truth(y + 2, x) * 1.0 - truth(y - 2, x)])
        change = np.nan_to_num(steps.sum(axis=0))
        edges = np.flatnonzero(change) if classes else np.argsort(-change, kind="stable")[: len(change) // 4]
        edges, around = spread_out(edges, _PATCHES), np.arange(-_REACH, _REACH + 1)
        squares = y[edges, None, None] + around[:, None], x[edges, None, None] + around
        true_patches, patches = (read(*squares).astype(np.float32) for read in (truth, prediction))
        return Sketch(true, predicted, true_patches, patches, (width, height))

    def translated(self, true: tuple[Ints, Ints], predicted: tuple[Ints, Ints]) -> "Sketch":
        """Replace saved values by classes, given both for each side. Other values become NaN."""

        def replaced(values: Any, saved: NDArray[Any], classes: Ints) -> Any:
            if values is None or not len(saved):
                return values if values is None else np.full_like(values, np.nan)
            order = np.argsort(saved := saved.astype(np.float32))
            at = order[np.minimum(np.searchsorted(saved, values, sorter=order), len(saved) - 1)]
            return np.where(saved[at] == values, classes[at], np.nan).astype(np.float32)

        return self._replace(
            truth=replaced(self.truth, *true),
            prediction=replaced(self.prediction, *predicted),
            true_patches=replaced(self.true_patches, *true),
            patches=replaced(self.patches, *predicted),
        )


def agreement_of(truth: Values, prediction: Values, *, classes: bool) -> Floats:
    """Return, for each pair of rows, the share of equal classes, or the correlation of the measurements."""
    truth, prediction = truth.reshape(len(truth), -1), prediction.reshape(len(truth), -1)
    if classes:
        return ratio((truth == prediction).sum(axis=1), np.isfinite(truth).sum(axis=1), 0)
    valid = np.isfinite(truth) & np.isfinite(prediction)
    count = np.maximum(valid.sum(axis=1, keepdims=True), 1)
    one, other = (np.where(valid, each, 0).astype(np.float64) for each in (truth, prediction))
    one, other = ((each - each.sum(axis=1, keepdims=True) / count) * valid for each in (one, other))
    dot = partial(np.einsum, "ij,ij->i")
    return ratio(dot(one, other), np.sqrt(dot(one, one) * dot(other, other)), 0)


def between(truths: Sequence[Values], predictions: Sequence[Values], *, classes: bool) -> Agreement:
    """Compare sketches by their coarse samples. Where both show the background of label maps, they are left out."""
    background = _background(_some(truths)) if classes else None

    def agreement(true_rows: Ints, rows: Ints) -> Floats:
        truth, prediction = _coarse(truths, true_rows), _coarse(predictions, rows)
        if background is None:
            return agreement_of(truth, prediction, classes=classes)
        shown = np.isfinite(truth) & ((truth != background) | (prediction != background))
        return ratio((shown & (truth == prediction)).sum(axis=(1, 2)), shown.sum(axis=(1, 2)), 1)

    return agreement


def show_enough(truths: Sequence[Values], *, classes: bool) -> bool:
    """Say whether the samples have met enough of what is scored. They can miss sparse depths and tiny objects."""
    some = _some(truths)
    shown = np.isfinite(some)
    if classes and (background := _background(some)) is not None:
        shown &= some != background
    return bool(shown.sum() >= max(40, (1 if classes else 8) * len(some)))


def _coarse(maps: Sequence[Values], rows: Ints) -> Values:
    return np.array([maps[row] if len(maps[row]) == _COARSE else maps[row][1::3, 1::3] for row in rows.tolist()])


def _some(maps: Sequence[Values]) -> Values:
    return _coarse(maps, spread_out(np.arange(len(maps)), 50))


def _background(maps: Values) -> float | None:
    """Return the class that covers most of these maps, if one does."""
    values = maps[np.isfinite(maps)].astype(np.float64)
    return float(middle(values)) if len(values) and np.mean(values == middle(values)) > 0.7 else None


def inspected(sketches: Sequence[Sketch]) -> list[Sketch]:
    rows = np.flatnonzero([each.patches is not None for each in sketches])
    return [sketches[row] for row in spread_out(rows, _MOST_INSPECTED)]


def check_alignment(sketches: Sequence[Sketch], *, classes: bool) -> Finding | None:
    """Find predicted maps that fit their truth clearly better when they are moved, turned or scaled."""
    if not (sketches := inspected(sketches)):
        return None
    shift = _small_shift(sketches, classes)
    # A shift that is as large as the patches can show may be a part of a larger one.
    return shift[0] if shift and shift[1] < _REACH else _other_frame(sketches, classes) or (shift and shift[0])


def _small_shift(sketches: Sequence[Sketch], classes: bool) -> tuple[Finding, int] | None:
    table = []
    for each in sketches:
        assert each.true_patches is not None
        assert each.patches is not None
        centres = each.true_patches[:, _REACH, _REACH]
        if np.isfinite(centres).sum() >= 20:
            shifted = each.patches.reshape(len(centres), -1).T
            table.append(1 - agreement_of(np.broadcast_to(centres, shifted.shape), shifted, classes=classes))
    if not table:
        return None
    errors = np.array(table)
    best = int(errors.mean(axis=0).argmin())
    given, moved = errors[:, errors.shape[1] // 2], errors[:, best]
    better = int(np.sum(moved < given))
    most_left = 0.85 if len(errors) >= 8 else 0.75 if len(errors) >= 3 else 0.4 if classes else 0.6
    if better < 0.8 * len(errors) or moved.mean() >= min(most_left * given.mean(), 0.45) or given.mean() < 1e-6:
        return None
    if moved.mean() > 0.6 * middle(errors.mean(axis=0)):  # On a bare slope, no shift stands out.
        return None
    down, across = (each - _REACH for each in divmod(best, 2 * _REACH + 1))
    where = Placement(np.ones(2), np.array([across, down], np.float64)).in_words(in_pixels=True)
    message = (
        f"The predictions are {where}. When they are moved back, they fit the true edges better in {better} of the "
        f"{len(errors)} images that were checked. If the model itself does not have this offset, check how the ground "
        "truth and the predictions were cropped, padded and resized."
    )
    return Finding("shifted", message), max(abs(down), abs(across))


def _other_frame(sketches: Sequence[Sketch], classes: bool) -> Finding | None:
    truth, given = np.array([each.truth for each in sketches]), np.array([each.prediction for each in sketches])

    def error(moved: Values) -> float:
        """It is 1 at chance, so that nothing is won by spreading the commonest class over the image."""
        own = agreement_of(truth, moved, classes=classes).mean()
        luck = agreement_of(truth, moved.reshape(len(moved), -1)[:, _SCRAMBLED], classes=True).mean() if classes else 0
        return float((1 - own) / max(1 - luck, 1e-6))

    if len(sketches) < 3 or (now := error(given)) < 0.02:
        return None
    tried = [(error(moved), state, moved) for state, moved in _moves(sketches, given, error, now)]
    best, state, moved = min(tried, key=lambda entry: entry[0])
    if best > min(0.75 * now, 0.6):
        return None
    rows = np.arange(len(truth))
    # A fixed prediction can be moved onto what all scenes have in common, such as the sky.
    agreement = between(list(truth), list(moved), classes=classes)
    deviations, is_close = AgainstChance.of(agreement, rows, rows).deviations, best < 0.3 * now
    most = np.sqrt(len(rows) * (len(rows) - 1))  # Few images cannot show more, however well they fit.
    if deviations < min(3.5, 0.85 * most):
        return None
    is_sure = deviations >= SURE or (is_close and len(rows) > 3 and deviations >= min(3.5, 0.93 * most))
    message = (
        f"The predictions look {state}. Undoing that removes {1 - best / now:.0%} of their disagreement with the "
        "ground truth. Undo any flipping, rotation, cropping and padding of the input before you save the "
        "predictions."
    )
    return Finding("misaligned", message, overruled=not is_sure)


def _moves(
    sketches: Sequence[Sketch], given: Values, error: Callable[[Values], float], now: float
) -> Iterator[tuple[str, Values]]:
    """Yield what may have been done to the predictions, and the predictions with that undone."""
    for turn in TURNS:
        x, y = (_cells(each) for each in turn.undo(*np.meshgrid(_CENTRES, _CENTRES)))
        turned = np.empty_like(given)
        turned[:, y, x] = given
        yield turn.state, turned
    shares = np.array([np.divide(each.size_wh, max(each.size_wh)) for each in sketches])
    for place, starts in (("top left corner", 0 * shares), ("centre", (1 - shares) / 2)) if shares.min() < 1 else ():
        windows = np.dstack([starts, starts + shares]).reshape(-1, 4)
        unpadded = np.concatenate([_cut(given[[row]], window) for row, window in enumerate(windows)])
        yield f"like they are in the {place} of an input that was padded to a square", unpadded
    window = _best_window(lambda each: error(_cut(given, each)), now)
    off = np.abs(window - _WHOLE)
    if off.max() > 1.5 / _FINE and (off * np.repeat(sketches[0].size_wh, 2)).max() > SMALL_SHIFT:
        start, scale = window[::2], window[1::2] - window[::2]
        placement = Placement(np.where(np.abs(scale - 1) < 0.01, 1, scale), start)
        yield placement.in_words(in_pixels=False), _cut(given, window)


def _cells(fractions: Floats) -> Ints:
    return np.asarray((fractions * _FINE).astype(np.int64).clip(0, _FINE - 1))


def _cut(maps: Values, window: Floats) -> Values:
    """Stretch a window of each map to the whole."""
    left, right, top, bottom = window
    return maps.take(_cells(top + (bottom - top) * _CENTRES), 1).take(_cells(left + (right - left) * _CENTRES), 2)


def _best_window(error: Callable[[Floats], float], now: float) -> Floats:
    """Move the window's sides while that helps. Predictions that fit at all are tried with small steps alone."""
    starts = [_WHOLE]
    if now > 0.6:
        starts += [np.array([0, scale, 0, scale]) for scale in (0.25, 0.5, 0.67, 0.8, 1.25, 1.5, 2)]
    least, window = min(((error(each), each) for each in starts), key=lambda entry: entry[0])
    for cells in (8, 4, 2, 1) if now > 0.6 else (2, 1):
        for _ in range(12):
            near = window + np.vstack([_STEPS, -_STEPS]) * cells / _FINE
            near = near[np.diff(near)[:, ::2].min(axis=1) > 0.2]
            errors = [error(each) for each in near]
            if min(errors) > 0.99 * least:
                break
            least, window = min(errors), near[int(np.argmin(errors))]
        if window is _WHOLE and cells == 2:  # Less than that is a small shift.
            break
    return window
