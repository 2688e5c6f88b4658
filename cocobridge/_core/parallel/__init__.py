"""Do one thing to many items, on other cores or other machines, with the outcome that one process would have."""
