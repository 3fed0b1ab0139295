"""The pattern checks of one stage, run over a whole text."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import cached_property
from time import monotonic

from policies.guardrails.model import Action, Check, Mask, PatternCheck
from policies.guardrails.patterns import views
from policies.guardrails.patterns.prefilter import Prefilter, prefilter_for
from policies.guardrails.patterns.program import program_for
from policies.guardrails.patterns.rule import Rule
from policies.guardrails.patterns.scanner import Bank, Match, Probe, Scanner, Window

# A longer text is searched in slices of this length, between which other requests run.
SLICE = 16_384
# The most that is prefiltered in one go, and the longest candidate in a sliced text.
_LARGEST_STEP = 1 << 20
_TURN_SECONDS = 0.002


class Pace:
    """Shares the event loop during long work."""

    __slots__ = ("_until",)

    def __init__(self) -> None:
        self._until = monotonic() + _TURN_SECONDS

    def due(self) -> bool:
        return monotonic() > self._until

    async def rest(self) -> None:
        await asyncio.sleep(0)
        self._until = monotonic() + _TURN_SECONDS


class Sieve:
    def __init__(self, checks: Iterable[Check]) -> None:
        self._checks = [check for check in checks if isinstance(check, PatternCheck)]
        users: dict[Rule, list[PatternCheck]] = {}
        for check in self._checks:
            for rule in dict.fromkeys(check.rules):
                users.setdefault(rule, []).append(check)
        self._probes = {rule: Probe(program_for(rule), checks) for rule, checks in users.items()}
        self.banks = _banks(self._probes.values())
        self._untriggered = _banks(p for rule, p in self._probes.items() if not rule.triggers)
        self._configs = list(dict.fromkeys(check.config for check in self._checks))

    @cached_property
    def _prefilters(self) -> list[Prefilter]:
        groups = (tuple(rule for rule in check.rules if rule.triggers) for check in self._checks)
        return [prefilter_for(rules) for rules in dict.fromkeys(groups) if rules]

    def suspects(self, text: str) -> set[Rule] | None:
        """The rules that may match. None, which is the usual answer, if none can."""
        if len(text) > _LARGEST_STEP:
            return set(self._probes) or None
        rules: set[Rule] = set()
        if prefilters := self._prefilters:
            data = views.plain(text)
            for prefilter in prefilters:
                prefilter.scan(data, rules)
        for bank in self._untriggered:
            hits = bank.search(bank.view(text))
            rules.update(bank.probes[hit >> 1].program.rule for hit in hits if not hit & 1)
        return rules or None

    def find(self, text: str, suspects: set[Rule]) -> list[Match]:
        """Every match, in order."""
        found: list[Match] = []
        for bank in self.banks:
            if probes := [probe for probe in bank.probes if probe.program.rule in suspects]:
                data = bank.view(text)
                for probe in probes:
                    probe.settle(data, 0, True, Window(text, bank.view), found)
        return self.ordered(found)

    async def find_paced(self, text: str, suspects: set[Rule], pace: Pace) -> list[Match]:
        if len(text) <= SLICE:
            return self.find(text, suspects)
        found: list[Match] = []
        scanners = [
            Scanner(bank, found, _LARGEST_STEP)
            for bank in self.banks
            if any(probe.program.rule in suspects for probe in bank.probes)
        ]
        matches: list[Match] = []
        for start in range(0, len(text), SLICE):
            for scanner in scanners:
                scanner.feed(text[start : start + SLICE])
            matches += self.take(found, min(scanner.held for scanner in scanners))
            if pace.due():
                await pace.rest()
        for scanner in scanners:
            scanner.close()
        return matches + self.ordered(found)

    def take(self, found: list[Match], before: int) -> list[Match]:
        """Removes the matches that start before an offset, and returns them in order."""
        ready = [match for match in found if match.start < before]
        if ready:
            found[:] = [match for match in found if match.start >= before]
        return self.ordered(ready)

    def ordered(self, matches: list[Match]) -> list[Match]:
        """An order that does not depend on when each match came to light."""
        matches.sort(key=self._rank)
        return matches

    def _rank(self, match: Match) -> tuple[int, int, int, str, str, str]:
        start, end, finding, placeholder = match
        config = self._configs.index(finding.config)
        return start, -end, config, finding.check, finding.label, placeholder


def _banks(probes: Iterable[Probe]) -> list[Bank]:
    by_view: dict[views.View, list[Probe]] = {}
    for probe in probes:
        by_view.setdefault(probe.program.view, []).append(probe)
    return [Bank(view, members) for view, members in by_view.items()]


def add_mask(masks: list[Mask], match: Match) -> None:
    """Matches come in order. Those that overlap share the first one's placeholder."""
    if masks and match.start < masks[-1].end:
        masks[-1] = masks[-1]._replace(end=max(masks[-1].end, match.end))
    else:
        masks.append(Mask(match.start, match.end, match.placeholder))


def masked(text: str, matches: Sequence[Match]) -> str:
    masks: list[Mask] = []
    for match in matches:
        if match.finding.action is Action.MASK:
            add_mask(masks, match)
    pieces, position = [], 0
    for start, end, placeholder in masks:
        pieces += text[position:start], placeholder
        position = end
    return "".join(pieces) + text[position:]
