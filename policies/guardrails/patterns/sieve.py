"""The pattern checks of one stage, run over a whole text."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from policies.guardrails.model import Check, PatternCheck
from policies.guardrails.patterns import views
from policies.guardrails.patterns.prefilter import Prefilter, disguises_for, prefilter_for
from policies.guardrails.patterns.program import program_for
from policies.guardrails.patterns.rule import Rule
from policies.guardrails.patterns.scanner import Bank, Match, Probe, Scanner, Window

# A text that is longer or more crowded than this is searched in slices, between which other
# requests can run.
LARGEST_STEP = 1 << 20
_MOST_CANDIDATE_BYTES = 32_768
SLICE = 8_192
_LONGEST_CANDIDATE = 1 << 20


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
    def _prefilter(self) -> Prefilter | None:
        rules = tuple(rule for rule in self._probes if rule.triggers)
        return prefilter_for(rules) if rules else None

    @cached_property
    def _disguises(self) -> Prefilter | None:
        rules = tuple(rule for rule in self._probes if rule.triggers and rule.folded)
        return disguises_for(rules) if rules else None

    def suspects(self, text: str) -> set[Rule] | None:
        """The rules that may match. None, which is the usual answer, if none can."""
        if len(text) > LARGEST_STEP:
            return set(self._probes) or None
        rules: set[Rule] = set()
        if prefilter := self._prefilter:
            data = views.plain(text)
            prefilter.scan(data, rules)
            if len(data) > len(text) and self._disguises:
                self._disguises.scan(data, rules)
        for bank in self._untriggered:
            hits = bank.search(bank.view(text))
            rules.update(bank.probes[hit >> 1].program.rule for hit in hits if not hit & 1)
        return rules or None

    def find(self, text: str, suspects: set[Rule]) -> Iterator[list[Match]]:
        """Every match in order, a slice of the text at a time."""
        banks = [b for b in self.banks if any(p.program.rule in suspects for p in b.probes)]
        if len(text) <= LARGEST_STEP and (found := _at_once(text, banks, suspects)) is not None:
            yield sorted(found, key=self._rank)
            return
        found = []
        scanners = [Scanner(bank, found, _LONGEST_CANDIDATE) for bank in banks]
        for start in range(0, len(text), SLICE):
            for scanner in scanners:
                scanner.feed(text[start : start + SLICE])
            yield self.take(found, min((scanner.held for scanner in scanners), default=0))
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


def _at_once(text: str, banks: Iterable[Bank], suspects: set[Rule]) -> list[Match] | None:
    found: list[Match] = []
    for bank in banks:
        data, window = bank.view(text), Window(text, bank.view)
        for probe in bank.probes:
            if probe.program.rule in suspects:
                reached = probe.settle(data, 0, True, window, found, _MOST_CANDIDATE_BYTES)
                if reached < len(data):
                    return None
    return found


def _banks(probes: Iterable[Probe]) -> list[Bank]:
    groups: dict[tuple[views.View, bool], list[Probe]] = {}
    for probe in probes:
        groups.setdefault((probe.program.view, probe.enforcing), []).append(probe)
    return [Bank(view, enforcing, members) for (view, enforcing), members in groups.items()]
