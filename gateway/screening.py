"""Runs a request's text past its guardrails before anything is sent."""

from gateway.hub import Hub
from gateway.limits import take_turn
from gateway.plan import Plan, inspection_for, make_plan
from gateway.prefixes import Caller
from gateway.record import Record
from policies.guardrails import Blocked, Inspection
from providers.errors import ApiError, Fault
from providers.events import Json


def blocked_error(blocked: Blocked) -> ApiError:
    return ApiError(Fault.BLOCKED, str(blocked))


async def screen(plan: Plan, inspection: Inspection) -> None:
    """Masks the plan's body, or raises Blocked."""
    intake = plan.intake
    if masked := await inspection.screen(intake.texts, intake.fixed, intake.tool_names):
        plan.size += sum(len(text) - len(intake.texts[index]) for index, text in masked.items())
        intake.mask(masked)


async def screen_unreserved(hub: Hub, plan: Plan, inspection: Inspection, record: Record) -> None:
    """With no hold to carry them, a block's findings get a ledger row of their own."""
    try:
        await screen(plan, inspection)
    except Blocked as blocked:
        record.note(blocked)
        record.findings = inspection.findings
        caller = plan.caller
        hub.ledger.record(caller.key, record.id, record.model, caller.dialect.api, record.report())
        raise blocked_error(blocked) from None


async def plan_free_request(
    hub: Hub, caller: Caller, record: Record, headers: dict[str, str], body: Json, size: int
) -> Plan:
    """For a request that generates nothing: checked and rate-limited, but never charged."""
    inspection = inspection_for(hub, caller, body)
    try:
        plan = await make_plan(hub, caller, body, size)
        record.model = plan.model.name
        await take_turn(hub.ledger, caller, headers)
        await screen_unreserved(hub, plan, inspection, record)
    finally:
        hub.finish_inspection(inspection, record)
    return plan
