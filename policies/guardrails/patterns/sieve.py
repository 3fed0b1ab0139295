"""The pattern checks of one stage, run over a whole text."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from policies.guardrails.model import Check, PatternCheck
from policies.guardrails.patterns import views
from policies.guardrails.patterns.prefilter import Prefilter, prefilter_for
from policies.guardrails.patterns.program import program_for
from policies.guardrails.patterns.rule import Rule
from policies.guardrails.patterns.scanner import Bank, Match, Probe, Scanner, Window

# A longer text is searched in slices of this length, between which other requests run.
SLICE = 16_384
# The most that is prefiltered in one go, and the longest candidate in a sliced text.
_LARGEST_STEP = 1 << 20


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

    def find(self, text: str, suspects: set[Rule]) -> Iterator[list[Match]]:
        """Every match, a slice of the text at a time. Those that enforce come in order."""
        found: list[Match] = []
        banks = [b for b in self.banks if any(p.program.rule in suspects for p in b.probes)]
        if len(text) <= SLICE:
            for bank in banks:
                data = bank.view(text)
                for probe in bank.probes:
                    if probe.program.rule in suspects:
                        probe.settle(data, 0, True, Window(text, bank.view), found)
        elif banks:
            scanners = [Scanner(bank, found, _LARGEST_STEP) for bank in banks]
            for start in range(0, len(text), SLICE):
                for scanner in scanners:
                    scanner.feed(text[start : start + SLICE])
                yield self.take(found, min(scanner.held for scanner in scanners))
            for scanner in scanners:
                scanner.close()
        yield sorted(found, key=self._rank)

    def take(self, found: list[Match], before: int) -> list[Match]:
        """Removes the matches that start before an offset, and returns them in order."""
        ready = [match for match in found if match.start < before]
        if ready:
            found[:] = [match for match in found if match.start >= before]
        return sorted(ready, key=self._rank)

    def _rank(self, match: Match) -> tuple[int, int, int, str, str, str]:
        """An order that does not depend on when each match came to light."""
        start, end, finding, placeholder = match
        config = self._configs.index(finding.config)
        return start, -end, config, finding.check, finding.label, placeholder


def _banks(probes: Iterable[Probe]) -> list[Bank]:
    by_view: dict[views.View, list[Probe]] = {}
    for probe in probes:
        by_view.setdefault(probe.program.view, []).append(probe)
    return [Bank(view, members) for view, members in by_view.items()]
