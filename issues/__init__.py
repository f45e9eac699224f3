"""The ledger: issues, their history, retirement and where Truant is blind."""
