"""Where time cannot be taken at face value: hosts' clocks, and Truant's own steps and outages."""
