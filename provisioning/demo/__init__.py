"""A throwaway Truant beside real little jobs that misbehave."""
