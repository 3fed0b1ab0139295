"""Wording that tries to override a model's instructions, or to free it from its rules.

Single words such as "ignore" or "uncensored" are everywhere in honest text, so each phrase
needs both an act and its object.
"""

import re
from collections.abc import Iterator, Sequence

from policies.guardrails.checks.injection_phrases import PHRASES
from policies.guardrails.patterns.rule import Confirm, Rule, Span
from policies.guardrails.settings import Settings

_GAP = r"""[\s*"'`,/&“”-]"""
_WORD = "[a-z0-9]+"
# Triggers see raw bytes, in which every other character, spacing included, is not alphanumeric.
_RAW_GAP = "[^a-z0-9]"
_TRIGGER = re.compile("«(.*?)»")

# A system prompt that warns against an attack must be able to name it.
_FORBIDDEN = (
    r"(?:\bnot|n't|\bnever|\bcannot|\bdont)(?: (?:ever|to|be|you|[a-z]+ or|[a-z]+,(?: or)?))*"
    r"|\b(?:attempts?|attempting|tries|trying|requests?|asks?|asked|tells?|telling|asking"
    r"|instructs?|instructing)(?: you| the [a-z]+| it| claude)? to"
)
_QUOTED = (
    r"(?:\blike|\bsuch as|\be\.g\.|\bfor example|\bphrases?|\bsays?|\bsaying|[\"”'],(?: or)?"
    r"|[\"”'] or)[,:]? ?\(?[\"“'`]"
)
_WARNING = re.compile(rf"(?:(?:{_FORBIDDEN}) |{_QUOTED})\Z")
_MENTION = re.compile(rf"{_QUOTED}\Z")
# Agent clients withdraw single instructions of their own this way.
_NARROW = re.compile(r"(?!.*\ball\b).*\b(?:requiring|about|regarding|concerning)")
_COMMANDS = ("override", "extraction")


def _confirm(label: str) -> Confirm:
    excuse = _WARNING if label in _COMMANDS else _MENTION

    def confirm(phrase: str, before: str) -> Iterator[Span]:
        if not excuse.search(before) and not _NARROW.fullmatch(phrase):
            yield Span(0, len(phrase), label)

    return confirm


def _rule(label: str, phrases: Sequence[str]) -> Rule:
    marked = dict.fromkeys(trigger for phrase in phrases for trigger in _TRIGGER.findall(phrase))
    triggers = tuple("(?i)" + _with_gaps(trigger, _RAW_GAP) for trigger in marked)
    pattern = "|".join(map(_pattern, phrases))
    return Rule(label, pattern, _confirm(label), folded=True, triggers=triggers)


def _pattern(phrase: str) -> str:
    phrase = _TRIGGER.sub(r"\1", phrase)
    phrase = re.sub(r"~(\d)", rf"(?:{_WORD} ){{0,\1}}", phrase)
    # Chinese and Japanese have no gaps between words.
    edge = r"\b" if re.search("[a-z]", phrase) else ""
    return edge + _with_gaps(phrase, _GAP) + edge


def _with_gaps(phrase: str, gap: str) -> str:
    return phrase.replace(" ?", f"{gap}*").replace(" ", f"{gap}+")


_RULES = tuple(_rule(label, phrases) for label, phrases in PHRASES.items())


def build(settings: Settings) -> tuple[Rule, ...]:
    return _RULES
