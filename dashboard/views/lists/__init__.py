"""What the lists share: their filters, drop-downs and pages."""
