"""Chooses the checks for a request, and owns what requests share."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import lru_cache

from policies.guardrails.inspection import Inspection
from policies.guardrails.model import (
    Action,
    CheckResult,
    Config,
    Finding,
    Located,
    Services,
    Stage,
    UnknownConfig,
)
from policies.guardrails.pace import Pace
from policies.guardrails.patterns.masks import Masker
from policies.guardrails.plan import Plan
from policies.guardrails.slow import SlowRunner

MAX_LOCATED = 10_000

_PLANS_KEPT = 256
_SEVERITY = list(Action)


class _Tally:
    """Only so many findings are listed, but all count towards the action."""

    def __init__(self) -> None:
        self.actions = {Action.PASS}
        self.located: list[Located] = []

    def add(self, finding: Finding, start: int, end: int) -> None:
        self.actions.add(finding.action)
        if len(self.located) < MAX_LOCATED:
            self.located.append(Located(finding.check, finding.label, start, end, finding.action))


def compile_default(configs: Mapping[str, Config]) -> None:
    """A scheduler made later, in this process or a fork of it, finds the patterns ready."""
    if "default" in configs:
        Plan([configs["default"]]).warm()


class Scheduler:
    def __init__(self, configs: Mapping[str, Config], services: Services) -> None:
        self._configs = configs
        self._runner = SlowRunner(services)
        self._plan = lru_cache(_PLANS_KEPT)(self._build_plan)
        if "default" in configs:
            self._plan("default").warm()

    def inspect(self, tenant: str, key_config: str, requested: Sequence[str]) -> Inspection:
        """The key's config always applies, and the requested ones add to it."""
        added: list[str] = []
        if requested:
            for name in requested:
                self._authorise(tenant, key_config, name)
            added = sorted(set(requested) - {key_config})
        return Inspection(self._plan(key_config, *added), self._runner, tenant)

    async def check(
        self, tenant: str, key_config: str, config_id: str, stage: Stage, text: str
    ) -> CheckResult:
        """Runs one stage of one config, and says where each finding is."""
        self._authorise(tenant, key_config, config_id)
        if (whole := self._plan(config_id)).cold:
            await asyncio.to_thread(whole.warm)
        plan = whole.stages[stage]
        masker, pace, tally = Masker(text), Pace(), _Tally()
        for matches in plan.sieve.find(text, plan.sieve.suspects(text)):
            masker.add(matches)
            for match in matches:
                tally.add(match.finding, match.start, match.end)
            if pace.due():
                await pace.rest()
        masked = masker.result()
        verdicts = (self._runner.judge(tenant, check, [masked]) for check in plan.slow)
        for findings in await asyncio.gather(*verdicts):
            for finding in findings:
                tally.add(finding, 0, len(text))
        action = max(tally.actions, key=_SEVERITY.index)
        return CheckResult(action, masked, sorted(tally.located, key=lambda each: each.start))

    def _authorise(self, tenant: str, key_config: str, name: str) -> None:
        config = self._configs.get(name)
        if config is None or (name != key_config and config.tenants.isdisjoint((tenant, "*"))):
            raise UnknownConfig(name)

    def _build_plan(self, *names: str) -> Plan:
        if names[0] not in self._configs:
            raise UnknownConfig(names[0])
        return Plan([self._configs[name] for name in names])
