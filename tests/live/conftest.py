"""Importing the drivers' package switches the frameworks' telemetry off, before any test can import one."""

import tests.live.frameworks  # noqa: F401

collect_ignore = ["fiftyone"]  # It has an environment of its own.
