"""A folder of saved runs, scored side by side."""
