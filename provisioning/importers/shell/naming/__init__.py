"""Names jobs as a person would, by nothing that depends on the host or may be a secret."""
