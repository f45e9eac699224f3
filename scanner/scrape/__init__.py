"""Reading an application's metrics URL with no store in between."""
