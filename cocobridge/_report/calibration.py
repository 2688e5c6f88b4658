"""A `Calibration` in the terminal."""

from cocobridge._core.output import threshold_text
from cocobridge._report.terminal import print_line, print_records, print_table
from cocobridge._tasks.detection.calibration.result import Calibration


def show_calibration(result: Calibration) -> None:
    saved = result.to_dict()
    least = threshold_text(saved["min_score"]).removesuffix(".0")
    title = f"Calibration error at IoU >= {saved['iou_threshold']:g} and score >= {least}; 0 is best"
    print_records({name: name for name in saved["errors"][0]}, saved["errors"], title=title)
    print_table(
        ["score", "detections", "mean score", "precision", "mean IoU"],
        [
            [f"{row['low']:.1f} to {row['high']:.1f}", row["detections"], row["score"], row["precision"], row["iou"]]
            for row in saved["reliability"]
            if (row["set"], row["scores"]) == ("validation", "given") and row["detections"]
        ],
        title="Reliability of the given scores: precision should equal the mean score",
    )
    print_line(f"The map was fitted on {saved['map']['origin']}.")
    if result.test is None:
        print_line("On the set that it was fitted on, a map looks better than it is. Test it with --apply.")
