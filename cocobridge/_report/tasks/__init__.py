"""The tasks other than detection, in the terminal and on a page."""
