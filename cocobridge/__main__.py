"""`python -m cocobridge`."""

import sys

from cocobridge._cli.main import main

sys.exit(main())
