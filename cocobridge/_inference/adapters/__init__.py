"""One adapter per framework, listed in `models.py`. Each module imports its framework."""
