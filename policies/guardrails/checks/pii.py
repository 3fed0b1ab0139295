"""Personal data."""

from policies.guardrails.patterns.rule import Rule
from policies.guardrails.settings import Settings

_RULES = {
    "email": r"\b[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    "card": r"\b\d{4}(?:[ -]?\d{4}){3}\b",
    "ssn": r"\b\d{3}-\d\d-\d{4}\b",
}


def build(settings: Settings) -> tuple[Rule, ...]:
    names = settings.choices("entities", _RULES)
    return tuple(Rule(n, _RULES[n], placeholder=f"[{n.upper()}]") for n in names)
