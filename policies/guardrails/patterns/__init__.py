"""Finds patterns in whole texts and in streams, with the same result."""
