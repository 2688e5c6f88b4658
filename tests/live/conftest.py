"""Importing the drivers' package switches the frameworks' telemetry off, before any test can import one."""

import tests.live.frameworks  # noqa: F401
