"""Serving HTTP: uvicorn, the limits on clients, and the application that answers them."""
