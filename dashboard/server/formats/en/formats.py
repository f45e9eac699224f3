"""The admin shows moments in the viewer's zone, so each names that zone."""

DATETIME_FORMAT = "j M Y H:i T"
