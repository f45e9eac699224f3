"""What the benchmarks share: seeded fleets, load, timing and printing."""
