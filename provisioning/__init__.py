"""The config file, importers and the demo."""
