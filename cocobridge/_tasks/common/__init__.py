"""What the tasks that score each sample by itself have in common. That is all of them but detection."""
