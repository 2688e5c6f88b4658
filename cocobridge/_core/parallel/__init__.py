"""Apply a function to many items on several cores or machines, with the same outcome as in a single process."""
