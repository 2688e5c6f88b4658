"""Exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    USAGE = 2
    NOT_FOUND = 3
    UNUSABLE = 4
    GATE_FAILED = 5
    INTERRUPTED = 130
    CLOSED_PIPE = 141
