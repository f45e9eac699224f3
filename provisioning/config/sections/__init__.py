"""The sections of a config file, each of which turns entries into rows of one model."""
