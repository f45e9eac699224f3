"""What every command shares: errors, JSON output and tables."""
