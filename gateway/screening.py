"""Runs a request's text past its guardrails before anything is reserved or sent."""

from typing import TYPE_CHECKING

from gateway.plan import Plan
from gateway.record import Record
from policies.guardrails import Blocked, Inspection
from providers.errors import ApiError, Fault

if TYPE_CHECKING:
    from gateway.hub import Hub


def blocked_error(blocked: Blocked) -> ApiError:
    return ApiError(Fault.BLOCKED, str(blocked))


async def screen(hub: "Hub", plan: Plan, inspection: Inspection, record: Record) -> None:
    intake = plan.intake
    try:
        masked = await inspection.screen(intake.texts, intake.fixed, intake.tool_names)
    except Blocked as blocked:
        error = blocked_error(blocked)
        record.note(error)
        record.findings = inspection.findings
        caller = plan.caller
        hub.ledger.record(caller.key, record.id, record.model, caller.dialect.api, record.report())
        raise error from None
    if masked:
        plan.size += sum(len(text) - len(intake.texts[index]) for index, text in masked.items())
        intake.mask(masked)
