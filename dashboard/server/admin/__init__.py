"""The admin's site and its menu. Its pages are in `dashboard.admin`."""
