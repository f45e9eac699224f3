"""The config file. `sections.SECTIONS` lists what it may hold."""
