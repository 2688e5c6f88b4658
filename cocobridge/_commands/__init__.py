"""The commands that every task has, each written once against `_core.task`."""
