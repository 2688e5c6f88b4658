"""Where the tasks find their truth and predictions, and how those are paired."""
