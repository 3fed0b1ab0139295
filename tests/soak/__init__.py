"""Long and wide runs against `guard serve`: `python -m tests.soak --help`."""
