"""`cocobridge calibrate`."""

import argparse

from cocobridge._api.calibrate import calibrate
from cocobridge._cli import arguments
from cocobridge._cli.output import finish, note
from cocobridge._cli.overrides import add_test_set, keywords_with_test_set
from cocobridge._core.output import threshold_text
from cocobridge._report.terminal import print_line, print_records, print_table
from cocobridge._tasks.detection.calibration.result import Calibration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_files(parser)
    add = parser.add_argument
    add(
        "--min-score", type=float, default=0.0, metavar="S", help="leave out detections with a lower score (default: 0)"
    )
    add_test_set(parser, "also measure the calibration of a test set, with and without the map")
    add("--map", metavar="FILE", help="use this saved calibration map instead of fitting one")
    add("--save-map", metavar="FILE", help="save the calibration map as JSON")
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="write the predictions with calibrated scores (with --apply, those of the test set)",
    )
    add("--plot", metavar="FILE", help="save the reliability diagram as a PNG file")


def run(args: argparse.Namespace) -> int:
    result = calibrate(**keywords_with_test_set(args))
    for path in filter(None, (args.save_map, args.output, args.plot)):
        note(args, f"Wrote {path}.")
    return finish(args, result.to_dict(), lambda: show_calibration(result))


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
        title="Reliability before calibration (precision should equal the mean score)",
    )
    print_line(f"The map was fitted on {saved['map']['origin']}.")
    if result.test is None:
        print_line("A map looks too good on the set that it was fitted on. Test it with --apply.")
