"""One adapter per framework. Each module has an `ADAPTER`, and imports its framework."""
