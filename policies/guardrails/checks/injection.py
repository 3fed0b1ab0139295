"""Wording that tries to override a model's instructions, or to free it from its rules.

Single words such as "ignore" or "uncensored" are everywhere in honest text, so each phrase
needs both an act and its object.
"""

import re
from collections.abc import Iterator

from policies.guardrails.checks.injection_phrases import PHRASES
from policies.guardrails.patterns.engine import shared_search
from policies.guardrails.patterns.rule import Rule, Span
from policies.guardrails.settings import Settings

_GAP = r"""[\s*"'`,/&“”-]"""
_WORD = "[a-z0-9]+"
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


def _confirm(phrase: str, before: str) -> Iterator[Span]:
    data = phrase.encode()
    label = next(
        label
        for label, pattern in _PATTERNS.items()
        if shared_search(pattern)(data, 0, len(data))[0][0] == 0
    )
    excuse = _WARNING if label in _COMMANDS else _MENTION
    if not excuse.search(before) and not _NARROW.fullmatch(phrase):
        yield Span(0, len(phrase), label)


def _pattern(phrase: str, gap: str) -> str:
    phrase = _TRIGGER.sub(lambda marked: _trigger(marked[1]), phrase)
    phrase = re.sub(r"~(\d)", lambda most: f"(?:{_WORD}{_GAP}+){{0,{most[1]}}}", phrase)
    # Chinese and Japanese have no gaps between words.
    edge = r"\b" if re.search("[a-z]", phrase) else ""
    return edge + phrase.replace(" ?", f"{_GAP}*").replace(" ", gap) + edge


def _trigger(marked: str) -> str:
    return marked.replace(" ", r"\s")


# The gaps of the commonest attack may be empty, as when invisible characters stood for them.
_PATTERNS = {
    label: "|".join(_pattern(each, _GAP + ("*" if label == "override" else "+")) for each in group)
    for label, group in PHRASES.items()
}
_MARKED = (each for group in PHRASES.values() for each in _TRIGGER.findall("".join(group)))
_RULE = Rule(
    "injection",
    "|".join(_PATTERNS.values()),
    _confirm,
    folded=True,
    triggers=tuple(f"(?i){_trigger(marked)}" for marked in dict.fromkeys(_MARKED)),
)


def build(settings: Settings) -> tuple[Rule, ...]:
    return (_RULE,)
