"""The pattern checks of one stage, run over a whole text."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from policies.guardrails.model import Check, PatternCheck
from policies.guardrails.patterns import searches, views
from policies.guardrails.patterns.prefilter import Places, Prefilter, Suspects, prefilter_for
from policies.guardrails.patterns.program import program_for
from policies.guardrails.patterns.rule import Rule
from policies.guardrails.patterns.scanner import Bank, Match, Probe, Window

_LONGEST_TRIGGER = 100
_MOST_TEXTS_AT_ONCE = 2_048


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
        self._unfenced = _banks(p for rule, p in self._probes.items() if not rule.fence)
        self._configs = list(dict.fromkeys(check.config for check in self._checks))

    @cached_property
    def _prefilter(self) -> Prefilter | None:
        rules = tuple(rule for rule in self._probes if rule.triggers)
        return prefilter_for(rules) if rules else None

    def warm(self, streams: bool) -> None:
        """Compiles now what the first text would wait for."""
        self.suspects("")
        for bank in self.banks if streams else self._unfenced:
            bank.search(b"")

    def suspects(self, text: str) -> Suspects:
        """The rules that may match. Usually there are none."""
        if len(text) > searches.LARGEST_STEP:
            return {rule: [] for rule in self._probes}
        suspects = self._prefilter.scan(text) if self._prefilter else {}
        for bank in self._untriggered:
            for hit in bank.search(bank.view(text)):
                if not hit & 1:
                    suspects[bank.probes[hit >> 1].program.rule] = [(0, len(text) - 1)]
        return suspects

    def sort_out(self, texts: Sequence[str]) -> Iterable[tuple[int, Suspects]]:
        """The suspects of each text by its index, which may be left out if it has none."""
        together = 2 < len(texts) <= _MOST_TEXTS_AT_ONCE and not self._untriggered
        if together and self._prefilter and sum(map(len, texts)) <= searches.LARGEST_STEP:
            return self._prefilter.scan_all(texts).items()
        return enumerate(map(self.suspects, texts))

    def find(self, text: str, suspects: Suspects) -> Iterator[list[Match]]:
        """Every match in order, a step at a time."""
        found: list[Match] = []
        if len(text) > searches.LARGEST_STEP:
            fronts = dict.fromkeys(self._long_searches(text, found), 0)
        else:
            fronts = dict.fromkeys(self._searches(text, suspects, found), 0)
        while fronts:
            hindmost = min(fronts, key=fronts.__getitem__)
            if (front := next(hindmost, None)) is None:
                del fronts[hindmost]
            else:
                fronts[hindmost] = front
            yield self.take(found, min(fronts.values(), default=sys.maxsize)) if found else []

    def _searches(
        self, text: str, suspects: Suspects, found: list[Match]
    ) -> Iterator[searches.Steps]:
        viewed: dict[views.View, bytes] = {}
        for rule, places in suspects.items():
            probe = self._probes[rule]
            if rule.fence:
                yield searches.in_excerpts(probe, text, [places], found)
                continue
            view = probe.program.view
            if view not in viewed:
                viewed[view] = view(text)
            yield searches.at_once(probe, viewed[view], Window(text, view), 0, found)

    def _long_searches(self, text: str, found: list[Match]) -> Iterator[searches.Steps]:
        for bank in self._unfenced:
            yield searches.in_slices(bank, text, found)
        for rule, probe in self._probes.items():
            if rule.fence:
                yield searches.in_excerpts(probe, text, self._places(rule, text), found)

    def _places(self, rule: Rule, text: str) -> Iterator[Places]:
        assert self._prefilter
        step = searches.SLICE * 8
        for offset in range(0, len(text), step):
            start = max(0, offset - _LONGEST_TRIGGER)
            places = self._prefilter.scan(text[start : offset + step]).get(rule, [])
            yield [(start + first, start + last) for first, last in places]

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
    groups: dict[tuple[views.View, bool], list[Probe]] = {}
    for probe in probes:
        groups.setdefault((probe.program.view, probe.enforcing), []).append(probe)
    return [Bank(view, enforcing, members) for (view, enforcing), members in groups.items()]
