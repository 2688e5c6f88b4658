"""The `cocobridge` program, and `python -m cocobridge`. It sets the process up before NumPy is imported."""

import gc
import os
import sys

from cocobridge._core.advice import on_command_line
from cocobridge._core.collector import collector_paused


def run_as_process() -> int:
    command = sys.argv[1] if sys.argv[1:] else None
    if command != "val":  # Only a model needs BLAS, whose idle threads spin for a while once NumPy is imported.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    on_command_line.set(True)
    with collector_paused():
        from cocobridge._cli.main import main

    code = main(may_fork=command not in ("val", "explore"))  # A model and a server have threads.
    gc.freeze()  # Python would otherwise search every imported module for garbage as it exits.
    return code


if __name__ == "__main__":
    sys.exit(run_as_process())
