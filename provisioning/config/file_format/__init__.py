"""The config file as text: reading it, writing it, and its JSON Schema."""
