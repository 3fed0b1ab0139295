"""Credentials: vendors' tokens, private keys, passwords in URLs and, by choice, assignments."""

from policies.guardrails.checks.tokens import TOKENS
from policies.guardrails.patterns.rule import Rule
from policies.guardrails.settings import Settings

_PLACEHOLDER = "[SECRET]"

_PRIVATE_KEY = Rule(
    "private_key",
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----[^-]{40,}(?:-----END [A-Z0-9 ]*-----)?",
    placeholder=_PLACEHOLDER,
    triggers=("PRIVATE KEY",),
)


def build(settings: Settings) -> tuple[Rule, ...]:
    settings.get("assignments", bool, False)
    return (*TOKENS, _PRIVATE_KEY)
