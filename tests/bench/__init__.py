"""Measures `guard serve` beside a bare relay and any peers: `python -m tests.bench --help`."""
