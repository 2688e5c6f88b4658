"""An `Audit` in the terminal."""

from collections import Counter
from typing import Any

from cocobridge._core.errors import counted
from cocobridge._report.terminal import print_line, print_table


def show_audit(saved: dict[str, Any], top: int) -> None:
    suspects = saved["suspects"]
    kinds = ", ".join(f"{kind} {count:,}" for kind, count in Counter(row["kind"] for row in suspects).most_common())
    title = f"{counted(len(suspects), 'doubt')} about {counted(saved['objects'], 'label')}"
    if suspects:
        rows = [
            [row["suspicion"], row["kind"], row["file_name"] or row["image_id"], row["class"], row["evidence"]]
            for row in suspects[:top]
        ]
        print_table(["suspicion", "kind", "image", "class", "evidence"], rows, title=f"{title}: {kinds}", prose=True)
    else:
        print_line(f"{title}.")
    if saved["output"]:
        print_line(
            f"Wrote {saved['output']}, with {counted(saved['corrected'], 'correction')}. Look at them before use."
        )
