"""Settings, the `truant` command, the HTTP server and what every request passes through."""
