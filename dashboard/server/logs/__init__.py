"""What is kept out of the log."""
