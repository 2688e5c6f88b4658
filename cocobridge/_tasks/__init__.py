"""The tasks other than detection, a file each, and what is written once for all of them."""
