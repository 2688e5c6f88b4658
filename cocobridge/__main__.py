"""`python -m cocobridge`."""

import sys

from cocobridge._cli.main import run_as_process

sys.exit(run_as_process())
