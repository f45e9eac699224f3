"""The base classes of the admin's pages. Each adds one thing that every page must do."""
