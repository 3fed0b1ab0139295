"""Applies a batch in one transaction: lock the accounts, run the rules, write the rows."""

from collections.abc import Mapping, Sequence

import orjson
from attrs import Factory, define

from policies.ledger import rules
from policies.ledger.clock import DAY
from policies.ledger.errors import LedgerError
from policies.ledger.records import Finding
from policies.ledger.rules import MAX_TOKENS, Account, Claim, Ending
from policies.ledger.store import MICRO, Row, Session, insert, storable
from policies.limits import SECOND

LEASE = 40 * SECOND
OWNED_FOR = 30 * DAY
MAX_FINDINGS = 100

# In one order everywhere, so that two batches cannot deadlock.
_LOCK_ACCOUNTS = f"SELECT {Account.COLUMNS} FROM accounts WHERE id IN ? ORDER BY id FOR UPDATE"
_SAVE_ACCOUNT = (
    "UPDATE accounts SET spent = ?, held = ?, holds = ?, day = ?, day_spent = ?, "
    "month_spent = ?, day_unbilled = ?, recent = ? WHERE id = ?"
)
_ADD_HOLD = insert("holds", "request, tenant, key_id, model, api, amount, tokens, at, expires")
_LIFT_HOLDS = "DELETE FROM holds WHERE request IN ? RETURNING request, amount, tokens, at"
_ADD_ENTRY = insert(
    "entries",
    "request, revision, at, tenant, key_id, model, api, provider, outcome, status, duration_ms, "
    "first_token_ms, held, cost_micros, cost_picos, unbilled_micros, unbilled_picos, "
    "input, cache_read, cache_write, output, meters",
)
_EARLIER_ENTRIES = (
    "SELECT request, revision, outcome, meters IS NOT NULL, held FROM entries "
    "WHERE request IN ? ORDER BY revision"
)
_ADD_FINDING = (
    insert(
        "findings", "request, config, stage, check_name, label, action, tenant, key_id, model, at"
    )
    + " ON CONFLICT DO NOTHING"
)
_OWNERS = (
    "SELECT request, tenant, key_id, model FROM entries WHERE request IN ? "
    "UNION SELECT request, tenant, key_id, model FROM holds WHERE request IN ?"
)
_ADD_OWNED = (
    insert("owned", "tenant, name, target, tokens, expires")
    + " ON CONFLICT (tenant, name) DO UPDATE "
    "SET target = excluded.target, tokens = excluded.tokens, expires = excluded.expires"
)


@define
class Batch:
    claims: list[Claim] = Factory(list)
    endings: list[Ending] = Factory(list)
    late_findings: list[tuple[str, Sequence[Finding]]] = Factory(list)


async def post(session: Session, batch: Batch, now: int) -> Mapping[str, Account]:
    """Returns the accounts as they stand afterwards. Posting an ending again changes nothing."""
    names = set()
    for claim in batch.claims:
        names.add(claim.key.tenant)
        names.add(claim.key.id)
    for ending in batch.endings:
        names.add(ending.tenant)
        names.add(ending.key)
    rows = await session.fetch(_LOCK_ACCOUNTS, list(names))
    accounts = {row[0]: Account.load(row, now) for row in rows}
    # Endings go first, since they free funds.
    if batch.endings:
        await _post_endings(session, batch.endings, accounts, now)
    if batch.claims:
        await _post_claims(session, batch.claims, accounts, now)
    if batch.late_findings:
        await _post_late_findings(session, batch.late_findings, now)
    await session.many(_SAVE_ACCOUNT, [account.changes() for account in accounts.values()])
    return accounts


async def _post_claims(
    session: Session, claims: list[Claim], accounts: Mapping[str, Account], now: int
) -> None:
    holds = []
    for claim in claims:
        key, quote = claim.key, claim.quote
        claim.refusal = None
        try:
            rules.grant(claim, accounts[key.tenant], accounts[key.id])
        except LedgerError as refusal:
            claim.refusal = refusal.with_traceback(None)
            continue
        if quote:
            names = quote.id, key.tenant, key.id, storable(quote.model), str(quote.api)
            holds.append((*names, str(claim.amount), claim.tokens, now, now + LEASE))
    if holds:
        await session.many(_ADD_HOLD, holds)


async def _post_endings(
    session: Session, endings: list[Ending], accounts: Mapping[str, Account], now: int
) -> None:
    lifted = await session.fetch(_LIFT_HOLDS, [ending.request for ending in endings])
    holds = {row[0]: row for row in lifted}
    latest: dict[str, Row] = {}
    if len(holds) < len(endings):
        unheld = [ending.request for ending in endings if ending.request not in holds]
        latest = {row[0]: row for row in await session.fetch(_EARLIER_ENTRIES, unheld)}

    entries: list[Row] = []
    findings: list[Row] = []
    owned: list[Row] = []
    for ending in endings:
        request, report = ending.request, ending.report
        tenant, key = accounts[ending.tenant], accounts[ending.key]
        if hold := holds.pop(request, None):
            revision, (_, held, tokens, since) = 0, hold
            rules.lift(int(held), tenant, key)
            if tokens:
                rules.recount_tokens(ending, tokens, since, key)
        elif place := _place_without_hold(ending, latest.get(request)):
            revision, held = place
        else:
            continue
        rules.book(ending, tenant, key)
        latest[request] = request, revision, report.outcome, ending.meters is not None, held
        entries.append(_entry(ending, revision, held, now))
        if report.findings:
            owner = ending.tenant, ending.key, storable(ending.model)
            findings += _findings(request, report.findings, owner, now)
        for item in report.owned:
            names = ending.tenant, storable(item.id), storable(item.target)
            owned.append((*names, min(item.tokens, MAX_TOKENS), now + OWNED_FOR))
    for statement, rows in (_ADD_ENTRY, entries), (_ADD_FINDING, findings), (_ADD_OWNED, owned):
        if rows:
            await session.many(statement, rows)


def _place_without_hold(ending: Ending, latest: Row | None) -> tuple[int, str] | None:
    """The revision and held amount for an ending whose hold is gone; None if it is no news."""
    if ending.only_if_held:
        return None
    if latest is None:
        return 0, "0"
    _, revision, outcome, settled, held = latest
    is_news = not settled and (ending.meters is not None or outcome == "expired")
    return (revision + 1, held) if is_news else None


def _entry(ending: Ending, revision: int, held: str, now: int) -> Row:
    report, meters = ending.report, ending.meters
    return (
        ending.request,
        revision,
        now,
        ending.tenant,
        ending.key,
        storable(ending.model),
        str(ending.api),
        storable(report.provider),
        str(report.outcome),
        report.status,
        report.duration_ms,
        report.first_token_ms,
        held,
        *divmod(ending.cost, MICRO),
        *divmod(ending.estimate, MICRO),
        *(token_totals(meters) if meters else (0, 0, 0, 0)),
        None if meters is None else orjson.dumps(meters).decode(),
    )


def token_totals(meters: Mapping[str, int]) -> tuple[int, int, int, int]:
    """Input, cache reads, cache writes and output of the model that was asked."""
    count = meters.get
    return (
        count("input", 0) + count("audio_input", 0),
        count("cache_read", 0),
        count("cache_write", 0) + count("cache_write_1h", 0),
        count("output", 0) + count("audio_output", 0),
    )


async def _post_late_findings(
    session: Session, late: list[tuple[str, Sequence[Finding]]], now: int
) -> None:
    requests = [request for request, _ in late]
    owners = {row[0]: row[1:] for row in await session.fetch(_OWNERS, requests, requests)}
    rows = []
    for request, findings in late:
        if request in owners:
            rows += _findings(request, findings, owners[request], now)
    await session.many(_ADD_FINDING, rows)


def _findings(request: str, findings: Sequence[Finding], owner: Row, now: int) -> list[Row]:
    return [
        (request, *(storable(str(part)) for part in finding), *owner, now)
        for finding in findings[:MAX_FINDINGS]
    ]
