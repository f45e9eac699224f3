"""Speed, as ratios between figures from one run. `make bench` prints them."""
