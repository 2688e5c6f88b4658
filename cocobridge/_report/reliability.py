"""The reliability plot: how often detections are right, by their score."""

from pathlib import Path

from cocobridge._core.errors import OptionError
from cocobridge._core.options import PathLike
from cocobridge._io.files.output import staged
from cocobridge._report.charts import NEUTRAL, Line, Lines, colours
from cocobridge._tasks.detection.calibration.result import Calibration


def reliability_chart(calibration: Calibration) -> Lines:
    """Show the test set if there is one."""
    shown, bins = "validation" if calibration.test is None else "test", calibration.reliability
    lines = [Line("", NEUTRAL, [0, 1], [0, 1])]
    for kind, colour in zip(("given", "calibrated"), colours(2), strict=True):
        rows = bins[(bins["set"] == shown) & (bins["scores"] == kind) & (bins["detections"] > 0)]
        lines.append(Line(f"{kind} scores", colour, rows["score"].tolist(), rows["precision"].tolist()))
    note = "For well-calibrated scores, the line lies on the diagonal."
    title = f"Reliability on the {shown} set"
    return Lines(name="reliability", title=title, note=note, lines=lines, across="mean score", up="precision")


def save_reliability(path: PathLike, calibration: Calibration) -> None:
    if Path(path).suffix.lower() != ".png":
        raise OptionError(f"The plot is {str(path)!r}. Give a name that ends in .png.")
    from cocobridge._report.png import to_png

    with staged(path) as draft:
        to_png(reliability_chart(calibration), draft)
