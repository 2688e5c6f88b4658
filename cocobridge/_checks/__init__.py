"""The checks that detection and the other tasks share. They work on arrays, and never see files or options."""
