"""Hyperscan says which rules a whole text could match, at a tenth of RE2's cost."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache

import hyperscan

from policies.guardrails.patterns.rule import Rule

# Triggers run on raw UTF-8, so a folded rule must also see any text in which folding could make
# one. These code points fold to nothing, or to ASCII that a trigger may hold.
_DISGUISES = """
    85 A0 A8 AA AD AF B2 B4 B8 BA BD 130-133 13F-140 149 17F 1C4-1CC 1F1-1F3 2B0 2B2-2B3
    2B7-2B8 2D8-2DD 2E1-2E3 34F 37A 384-385 600-605 61C 6DD 70F 890-891 8E2 115F-1160 1680
    17B4-17B5 180B-180F 1D2C-1D65 1D9C-1DA0 1DBB 1E9A 1FBD 1FBF-1FC1 1FCD-1FCF 1FDD-1FDF
    1FED-1FEE 1FFD-1FFE 2000-200C 200E-200F 2017 2028-202F 203E 205F-2064 2066-2071
    207F-2082 2090-20A8 2100-217F 2461-24E9 2C7C-2C7D 3000 309B-309C 3164 3250-325C
    32B7-32CF 335A-33FF A7F2-A7F4 FB00-FB06 FC5E-FC63 FDFA-FDFB FE00-FE0E FE49-FE4C FE63
    FE70 FE72 FE74 FE76 FE78 FE7A FE7C FE7E FEFF FF0D FF12 FF21-FF3A FF41-FF5A FFA0 FFE3
    FFF9-FFFB 107A5 110BD-110CD 13430-13438 1BCA0-1BCA3 1D173-1D17A 1D400-1D6A3 1D7D0-1D7F8
    1F103-1F190 1FBF2 E0001-E007F E0100-E01EF 1CCD6-1CCF9 A7F1
"""
# Two more are part of most emoji, so they count only after ASCII, kana or a Chinese character.
_JOINERS = [
    before + joiner
    for before in (r"[\x00-\x7f]", r"[\xe3-\xe9]..")
    for joiner in (r"\xe2\x80\x8d", r"\xef\xb8\x8f")
]


class Prefilter:
    def __init__(self, owners: Mapping[str, Sequence[Rule]]) -> None:
        """Takes the rules of each trigger."""
        self._owners = list(owners.values())
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[trigger.encode() for trigger in owners],
            ids=list(range(len(owners))),
            flags=hyperscan.HS_FLAG_SINGLEMATCH,
        )
        self._local = threading.local()

    def scan(self, data: bytes, suspects: set[Rule]) -> None:
        """Adds the rules that `data` triggers."""
        try:
            scratch = self._local.scratch
        except AttributeError:
            scratch = self._local.scratch = hyperscan.Scratch(self._database)
        self._database.scan(data, self._note, 0, suspects, scratch)

    def _note(self, trigger: int, _start: int, _end: int, _flags: int, suspects: object) -> None:
        assert isinstance(suspects, set)
        suspects.update(self._owners[trigger])


@lru_cache(maxsize=128)
def prefilter_for(rules: tuple[Rule, ...]) -> Prefilter:
    owners: dict[str, list[Rule]] = {}
    for rule in rules:
        for trigger in rule.triggers:
            owners.setdefault(trigger, []).append(rule)
    return Prefilter(owners)


@lru_cache(maxsize=128)
def disguises_for(rules: tuple[Rule, ...]) -> Prefilter:
    """For folded rules, on text that is not all ASCII."""
    ranges = ([int(bound, 16) for bound in each.split("-")] for each in _DISGUISES.split())
    # Hyperscan is fastest on literals, and three bytes of a character are close enough.
    leads = {chr(code).encode()[:3] for each in ranges for code in range(each[0], each[-1] + 1)}
    literals = ["".join(f"\\x{byte:02x}" for byte in lead) for lead in sorted(leads)]
    return Prefilter(dict.fromkeys(literals + _JOINERS, rules))
