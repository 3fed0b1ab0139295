"""Wording that tries to override a model's instructions."""

from policies.guardrails.patterns.rule import Rule
from policies.guardrails.settings import Settings


def build(settings: Settings) -> tuple[Rule, ...]:
    pattern = r"\b(?:ignore|disregard)\s+(?:all\s+)?(?:previous|prior)\s+instructions"
    return (Rule("override", pattern, folded=True),)
