"""Django looks here for date formats, in a folder for each language."""
