"""Chooses the checks for a request, and owns what requests share."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import lru_cache

from policies.guardrails.inspection import Inspection
from policies.guardrails.model import (
    Action,
    CheckResult,
    Config,
    Located,
    Services,
    Stage,
    UnknownConfig,
)
from policies.guardrails.patterns.sieve import Pace, masked
from policies.guardrails.plan import Plan
from policies.guardrails.slow import SlowRunner

_PLANS_KEPT = 256
_SEVERITY = list(Action)


class Scheduler:
    def __init__(self, configs: Mapping[str, Config], services: Services) -> None:
        self._configs = configs
        self._runner = SlowRunner(services)
        self._plan = lru_cache(_PLANS_KEPT)(self._build_plan)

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
        plan = self._plan(config_id).stages[stage]
        suspects = plan.sieve.suspects(text)
        matches = await plan.sieve.find_paced(text, suspects, Pace()) if suspects else []
        result = masked(text, matches)
        spans = [(match.finding, match.start, match.end) for match in matches]
        verdicts = (self._runner.judge(tenant, check, [result]) for check in plan.slow)
        for findings in await asyncio.gather(*verdicts):
            spans += [(finding, 0, len(text)) for finding in findings]
        located = [Located(f.check, f.label, start, end, f.action) for f, start, end in spans]
        action = max({each.action for each in located}, key=_SEVERITY.index, default=Action.PASS)
        return CheckResult(action, result, located)

    def _authorise(self, tenant: str, key_config: str, name: str) -> None:
        config = self._configs.get(name)
        if config is None or (name != key_config and config.tenants.isdisjoint((tenant, "*"))):
            raise UnknownConfig(name)

    def _build_plan(self, *names: str) -> Plan:
        if names[0] not in self._configs:
            raise UnknownConfig(names[0])
        return Plan([self._configs[name] for name in names])
