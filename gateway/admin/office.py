"""Tenants, keys and reports as JSON: the one implementation behind the commands and the API.

Bad values raise ValueError, unknown names NotFound, and clashes Conflict.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from attrs import frozen

from gateway.admin.values import Json
from gateway.config import Config
from gateway.config.file import unknown
from policies.ledger import Key, KeyTerms, Ledger, Page, Scope, Tenant
from policies.ledger.clock import from_datetime, to_text
from policies.ledger.keys import terms_json
from policies.money import format_usd

PAGE = 100
GROUPS = ("model", "key", "day", "tenant")


@frozen
class Office:
    config: Config
    ledger: Ledger
    # Whom the audit log names.
    actor: str

    async def create_tenant(self, name: str, credit: int = 0) -> Json:
        # A URL's path cannot name these.
        if name in (".", ".."):
            raise ValueError("a tenant's name cannot be . or ..")
        return _tenant(await self.ledger.accounts.create_tenant(name, credit, actor=self.actor))

    async def credit(self, tenant: str, amount: int, idempotency_key: str | None = None) -> Json:
        accounts = self.ledger.accounts
        return _tenant(await accounts.credit(tenant, amount, idempotency_key, actor=self.actor))

    async def update_tenant(self, tenant: str, unbilled_allowance: int) -> Json:
        changed = await self.ledger.accounts.update_tenant(
            tenant, unbilled_allowance=unbilled_allowance, actor=self.actor
        )
        return _tenant(changed)

    async def tenant(self, tenant: str) -> Json:
        return _tenant(await self.ledger.accounts.tenant(tenant))

    async def tenants(self, limit: int = PAGE, after: str | None = None) -> Json:
        found = await self.ledger.accounts.tenants(limit, after)
        return _page(Page([_tenant(tenant) for tenant in found.items], found.next))

    async def credits(self, tenant: str, limit: int = PAGE, after: str | None = None) -> Json:
        await self.ledger.accounts.tenant(tenant)
        return _page(await self.ledger.reports.credits(tenant, limit, after))

    async def create_key(self, tenant: str, **terms: Any) -> Json:
        self._check_terms(terms)
        accounts = self.ledger.accounts
        secret, key = await accounts.create_key(tenant, KeyTerms(**terms), actor=self.actor)
        return {"secret": secret, **await self._key(key)}

    async def update_key(self, key: str, **changes: Any) -> Json:
        if not changes:
            raise ValueError("name a setting to change")
        self._check_terms(changes)
        changed = await self.ledger.accounts.update_key(key, actor=self.actor, **changes)
        return await self._key(changed)

    async def revoke_key(self, key: str) -> Json:
        return await self._key(await self.ledger.accounts.revoke_key(key, actor=self.actor))

    async def key(self, key: str) -> Json:
        return await self._key(await self.ledger.accounts.key(key))

    async def keys(
        self, tenant: str | None = None, limit: int = PAGE, after: str | None = None
    ) -> Json:
        found = await self.ledger.accounts.keys(tenant, limit, after)
        return _page(Page(await self._keys(found.items), found.next))

    async def usage(
        self, by: str = "model", limit: int = PAGE, after: str | None = None, **scope: Any
    ) -> Json:
        return _page(await self.ledger.reports.usage(by, await self._scope(scope), limit, after))

    async def totals(self, **scope: Any) -> Json:
        return await self.ledger.reports.totals(await self._scope(scope))

    async def series(self, step: str = "day", **scope: Any) -> Json:
        return {"data": await self.ledger.reports.series(step, await self._scope(scope))}

    async def requests(
        self,
        limit: int = PAGE,
        after: str | None = None,
        state: str | None = None,
        outcome: str | None = None,
        **scope: Any,
    ) -> Json:
        within, reports = await self._scope(scope), self.ledger.reports
        return _page(await reports.requests(within, limit, after, state=state, outcome=outcome))

    async def request(self, request: str) -> Json:
        return await self.ledger.reports.request(request, await self._scope({}))

    async def findings(self, limit: int = PAGE, after: str | None = None, **scope: Any) -> Json:
        return _page(await self.ledger.reports.findings(await self._scope(scope), limit, after))

    async def audit(
        self, tenant: str | None = None, limit: int = PAGE, after: str | None = None
    ) -> Json:
        await self._scope({"tenant": tenant})
        return _page(await self.ledger.reports.audit(tenant, limit, after))

    async def _scope(self, given: Json) -> Scope:
        """A mistyped name is an error, where an empty report would look like no usage."""
        accounts = self.ledger.accounts
        if given.get("tenant") is not None:
            await accounts.tenant(given["tenant"])
        if given.get("key") is not None:
            given = given | {"key": (await accounts.key(given["key"])).id}
        scope = Scope(**given)
        if scope.since and scope.until and scope.since >= scope.until:
            raise ValueError("since must be before until")
        if self.ledger.healthy:
            await self.ledger.flush()
        return scope

    def _check_terms(self, terms: Json) -> None:
        config = self.config
        names: dict[str, tuple[Any, list[str]]] = {
            "model": (sorted(terms.get("models") or ()), [*config.models, *config.unavailable]),
            "guardrails config": ([terms.get("guardrails")], list(config.guardrails)),
            "prompt": ([terms.get("prompt")], list(config.prompts)),
        }
        for what, (given, known) in names.items():
            for name in given:
                if name is not None and name not in known:
                    raise ValueError(unknown(what, name[:255], known))
        if (expires := terms.get("expires")) and expires <= datetime.now(UTC):
            raise ValueError(f"expires is in the past: {_time(expires)}")

    async def _key(self, key: Key) -> Json:
        return (await self._keys([key]))[0]

    async def _keys(self, keys: Sequence[Key]) -> list[Json]:
        spending = await self.ledger.reports.key_spending(keys)
        return [_key(key, spending[key.id]) for key in keys]


def summary(config: Config) -> Json:
    """What a configuration serves. It holds no credential and no prompt's text."""
    return {
        "file": config.path and str(config.path),
        "store": "sqlite" if config.database.startswith("sqlite:") else "postgresql",
        "models": [
            {"name": name, "providers": list(dict.fromkeys(r.provider for r in model.routes))}
            for name, model in sorted(config.models.items())
        ],
        "guardrails": list(config.guardrails),
        "prompts": list(config.prompts),
        "warnings": list(config.warnings),
    }


def _page(found: Page[Json]) -> Json:
    return {"data": found.items, "has_more": found.next is not None, "next": found.next}


def _tenant(tenant: Tenant) -> Json:
    amounts = "balance", "held", "spent", "spent_today", "unbilled_today", "unbilled_allowance"
    return {
        "name": tenant.name,
        **{name: format_usd(getattr(tenant, name)) for name in amounts},
        "created": _time(tenant.created),
    }


def _key(key: Key, spending: Json) -> Json:
    expired = key.expires and from_datetime(key.expires) <= from_datetime(datetime.now(UTC))
    return {
        "id": key.id,
        "tenant": key.tenant,
        "hint": key.hint,
        "state": "revoked" if key.revoked else "expired" if expired else "active",
        **terms_json(key),
        "spent": spending["spent"],
        "held": spending["held"],
        "budget_left": spending["budget"] and spending["budget"]["left"],
        "created": _time(key.created),
        "revoked": key.revoked and _time(key.revoked),
    }


def _time(moment: datetime) -> str:
    return to_text(from_datetime(moment))
