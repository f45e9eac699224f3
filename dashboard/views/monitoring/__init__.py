"""What an outside monitor reads: the health checks and the metrics."""
