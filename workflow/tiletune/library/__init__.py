"""The tuned library: its logic, its files, and calls into it."""
