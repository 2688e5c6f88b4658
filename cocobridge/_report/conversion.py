"""What `convert` wrote, in the terminal."""

from cocobridge._core.errors import counted
from cocobridge._report.runs import setting_text
from cocobridge._report.terminal import print_line, print_table
from cocobridge._tasks.detection.conversion import Conversion


def show_conversion(done: Conversion) -> None:
    if done.settings is None:
        what = "detection" if done.format.endswith("-results") else "object"
        print_line(
            f"Wrote {counted(done.records, what)} in {counted(done.images, 'image')} to {done.output} as {done.format}."
        )
        return
    print_line(f"Wrote {counted(done.records, 'detection')} to {done.output}.")
    rows = [[name, setting_text(value)] for name, value in done.settings.items() if value is not None]
    if rows:
        print_table(["setting", "value"], rows, title=f"Recorded in {done.sidecar}")
    else:
        print_line(f"{done.sidecar} has no settings yet: see --training and --meta.")
