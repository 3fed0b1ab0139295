"""The admin API as a table, from which come its routes, its input checks and its OpenAPI."""

from collections.abc import Awaitable, Callable, Mapping

from attrs import frozen

from gateway.admin import values
from gateway.admin.desk import Desk
from gateway.admin.office import GROUPS
from gateway.admin.values import COUNT, MOMENT, TEXT, USD, Json, Kind, one_of, or_null

ROOT = "/admin/v1"
OUTCOMES = ("ok", "blocked", "cancelled", "failed", "refused", "expired")
STATES = ("held", "settled", "released")


@frozen
class Operation:
    method: str
    path: str
    summary: str
    # Called with the path's parameters and the fields, by name.
    run: Callable[..., Awaitable[Json]]
    # A schema's name.
    reply: str
    # In the query of a GET, and otherwise in the body.
    fields: Mapping[str, Kind] = {}
    required: tuple[str, ...] = ()
    status: int = 200


_PAGE = {"limit": values.PAGE_SIZE, "after": TEXT}
_SCOPE = {"tenant": TEXT, "key": TEXT, "model": TEXT, "since": MOMENT, "until": MOMENT}
_TERMS = {
    "name": TEXT,
    "budget": or_null(values.BUDGET),
    "models": or_null(values.NAMES),
    "guardrails": TEXT,
    "prompt": or_null(TEXT),
    "rpm": or_null(COUNT),
    "tpm": or_null(COUNT),
    "concurrency": or_null(COUNT),
    "expires": or_null(MOMENT),
}

OPERATIONS = (
    Operation("GET", "/tenants", "List tenants, by name", Desk.tenants, "TenantPage", _PAGE),
    Operation(
        "POST",
        "/tenants",
        "Create a tenant",
        Desk.create_tenant,
        "Tenant",
        {"name": TEXT, "credit": USD},
        required=("name",),
        status=201,
    ),
    Operation("GET", "/tenants/{tenant}", "Show a tenant", Desk.tenant, "Tenant"),
    Operation(
        "PATCH",
        "/tenants/{tenant}",
        "Change a tenant's unbilled allowance",
        Desk.update_tenant,
        "Tenant",
        {"unbilled_allowance": USD},
        required=("unbilled_allowance",),
    ),
    Operation(
        "GET",
        "/tenants/{tenant}/credits",
        "List a tenant's credits, newest first",
        Desk.credits,
        "CreditPage",
        _PAGE,
    ),
    Operation(
        "POST",
        "/tenants/{tenant}/credits",
        "Add to a balance, once for each idempotency key. A negative amount takes back",
        Desk.credit,
        "Tenant",
        {"amount": USD, "idempotency_key": TEXT},
        required=("amount",),
    ),
    Operation(
        "GET", "/keys", "List keys, oldest first", Desk.keys, "KeyPage", {"tenant": TEXT, **_PAGE}
    ),
    Operation(
        "POST",
        "/keys",
        "Create a key. Only this reply holds its secret",
        Desk.create_key,
        "NewKey",
        {"tenant": TEXT, **_TERMS},
        required=("tenant",),
        status=201,
    ),
    Operation("GET", "/keys/{key}", "Show a key", Desk.key, "Key"),
    Operation(
        "PATCH",
        "/keys/{key}",
        "Change a key's terms. Null removes a limit",
        Desk.update_key,
        "Key",
        _TERMS,
    ),
    Operation("DELETE", "/keys/{key}", "Revoke a key", Desk.revoke_key, "Key"),
    Operation(
        "GET",
        "/usage",
        "Usage by model, key, day or tenant",
        Desk.usage,
        "UsagePage",
        {"by": one_of(*GROUPS), **_SCOPE, **_PAGE},
    ),
    Operation("GET", "/usage/totals", "Usage in all", Desk.totals, "Totals", _SCOPE),
    Operation(
        "GET",
        "/usage/series",
        "Usage for every hour or day",
        Desk.series,
        "Series",
        {"step": one_of("hour", "day"), **_SCOPE},
        required=("since",),
    ),
    Operation(
        "GET",
        "/requests",
        "The request log, newest first",
        Desk.requests,
        "RequestPage",
        {"state": one_of(*STATES), "outcome": one_of(*OUTCOMES), **_SCOPE, **_PAGE},
    ),
    Operation("GET", "/requests/{request}", "Show a request", Desk.request, "Request"),
    Operation(
        "GET",
        "/findings",
        "Guardrail findings, newest first. The limit counts requests",
        Desk.findings,
        "FindingPage",
        {**_SCOPE, **_PAGE},
    ),
    Operation(
        "GET",
        "/audit",
        "Every change, newest first",
        Desk.audit,
        "ChangePage",
        {"tenant": TEXT, **_PAGE},
    ),
    Operation("GET", "/providers", "The health of each target", Desk.providers, "Targets"),
    Operation("GET", "/config", "What is served", Desk.configuration, "Configuration"),
    Operation(
        "POST",
        "/config/reload",
        "Read the config file again. If it is bad, the old one stays",
        Desk.reload,
        "Configuration",
    ),
)
