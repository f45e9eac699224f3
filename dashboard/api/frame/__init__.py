"""What every call shares: its caller, its parameters, and the forms of its answers and errors."""
