"""Arguments in, exit code out. Each command is a module with `add_arguments` and `run`."""
