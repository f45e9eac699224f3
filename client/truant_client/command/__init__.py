"""The parts of `truant-run`: its options, its lock, and running the command."""
