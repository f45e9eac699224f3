"""The pages that people use: the inbox, issues, tasks, the digest and the first run."""
