"""HTTP, tenants and the wiring between providers and policies."""

__version__ = "0.1.0"
