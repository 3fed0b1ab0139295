"""One request's way through the three stages."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from policies.guardrails.model import Action, Finding, Findings
from policies.guardrails.patterns.scanner import Match
from policies.guardrails.patterns.sieve import Pace, Sieve, masked
from policies.guardrails.plan import Plan, unmaskable
from policies.guardrails.slow import Errands, SlowRunner
from policies.guardrails.watch import OutputWatch


class Inspection:
    __slots__ = ("_errands", "_findings", "_plan", "_texts")

    def __init__(self, plan: Plan, runner: SlowRunner, tenant: str) -> None:
        self._plan = plan
        self._findings = Findings()
        self._errands = Errands(runner, tenant, self._findings)
        self._texts: Sequence[str] = ()

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.seen)

    async def screen(
        self, texts: list[str], fixed: list[str], tool_names: list[str]
    ) -> dict[int, str]:
        """Runs pre-flight, then input's pattern checks on the masked text. Raises Blocked.

        Returns the changed `texts` by index. A mask in `fixed` blocks.
        """
        plan, findings, pace = self._plan, self._findings, Pace()
        everything = texts + fixed
        changes: dict[int, str] = {}
        if plan.pre_flight.checks:
            plan.pre_flight.check_tools(tool_names, findings)
            found = await self._sift(plan.pre_flight.sieve, everything, len(texts), pace)
            changes = await self._mask(everything, found, pace)
            if verdict := self._errands.start_all(plan.pre_flight.slow, everything):
                await verdict
        if plan.input.checks:
            plan.input.check_tools(tool_names, findings)
            await self._sift(plan.input.sieve, everything, 0, pace)
            if plan.input.slow:
                self._texts = everything
        return changes

    async def _sift(
        self, sieve: Sieve, texts: Sequence[str], maskable: int, pace: Pace
    ) -> dict[int, list[Match]]:
        """Records findings, and returns the masks due in the first `maskable` texts."""
        self._findings.raise_if_blocked()
        masks: dict[int, list[Match]] = {}
        for index, text in enumerate(texts):
            if suspects := sieve.suspects(text):
                matches = await sieve.find_paced(text, suspects, pace)
                for finding in dict.fromkeys(match.finding for match in matches):
                    self._findings.add(finding if index < maskable else unmaskable(finding))
                    if finding.action is Action.MASK:
                        masks[index] = matches
                self._findings.raise_if_blocked()
            if pace.due():
                await pace.rest()
        return masks

    async def _mask(
        self, texts: list[str], found: dict[int, list[Match]], pace: Pace
    ) -> dict[int, str]:
        """Masks `texts` in place."""
        key_input = self._plan.key_input
        for index, matches in found.items():
            own = [match for match in matches if match.finding.config == self._plan.key_config]
            if key_input.enforcing and len(own) < len(matches):
                # A requested config's masks must not hide text from the key's own checks.
                await self._sift(key_input.sieve, [masked(texts[index], own)], 0, pace)
            texts[index] = masked(texts[index], matches)
            if pace.due():
                await pace.rest()
        return {index: texts[index] for index in found}

    def judge_input(self) -> asyncio.Task[None] | None:
        """Starts input's slow checks. The task raises Blocked; None if no verdict can block."""
        if not self._plan.input.slow:
            return None
        texts, self._texts = self._texts, ()
        return self._errands.start_all(self._plan.input.slow, texts)

    def watch(self, on_verdict: Callable[[], None]) -> OutputWatch | None:
        if not self._plan.output.checks:
            return None
        return OutputWatch(self._plan.output, self._findings, self._errands, on_verdict)

    def close(self) -> None:
        """Cancels the blocking checks in flight. Alerts run on: see `lingering`."""
        self._errands.cancel_awaited()

    def lingering(self) -> Awaitable[None] | None:
        """Ends when the last slow alert is in `findings`. Cancelling it cancels them."""
        return self._errands.lingering()
