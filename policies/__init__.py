"""Guardrails, the ledger and prices: text and integers, with no wire format."""
