"""The admin's pages for who is told, and what was sent."""
