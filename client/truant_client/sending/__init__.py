"""Getting events to Truant, and keeping them on disk until it has acknowledged them."""
