"""What is read off matches."""
