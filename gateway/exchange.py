"""One request's life, on every API and transport."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from gateway.config import Route
from gateway.hub import Hub
from gateway.interruption import Interruption
from gateway.limits import REFUSALS, as_refusal, limit_headers
from gateway.passages import Passage, passage_for
from gateway.plan import Plan, inspection_for, make_plan
from gateway.prefixes import Caller
from gateway.record import Record
from gateway.relay import Relay
from gateway.routing import TARGET_FAULTS
from gateway.screening import blocked_error, screen
from gateway.tab import Tab
from gateway.telemetry import as_api_error
from gateway.transports import Sink
from policies.guardrails import Blocked, Inspection
from policies.ledger import Hold
from providers.errors import ApiError, Fault
from providers.events import Json

# The longest that a request waits to try a provider again.
MAX_RETRY_WAIT_SECONDS = 10.0


class Exchange:
    _passage: Passage
    _relay: Relay | None = None
    _input_verdicts: "asyncio.Task[None] | None" = None
    _reading = False

    def __init__(self, hub: Hub, caller: Caller, sink: Sink, record: Record) -> None:
        self._hub, self._caller, self._sink, self._record = hub, caller, sink, record
        self._settings = hub.config.server
        self._interruption = Interruption()
        self._moved_at = record.started

    async def run(self, body: Json, size: int) -> None:
        """Raises ApiError if the request fails before the client's first byte."""
        hub, record = self._hub, self._record
        hub.admit(self)
        inspection = None
        try:
            inspection = inspection_for(hub, self._caller, body)
            plan = self._plan = await make_plan(hub, self._caller, body, size)
            record.model = plan.model.name
            await screen(hub, plan, inspection, record)
            ending = await self._converse(plan, await self._reserve(plan), inspection)
            self._relay, self._moved_at = None, time.monotonic()
            await self._sink.end(ending)
        finally:
            hub.dismiss(self, inspection, record)

    async def _reserve(self, plan: Plan) -> Hold:
        headers, api = self._sink.headers, self._caller.dialect.api
        try:
            hold = await self._hub.ledger.reserve(self._caller.key, plan.quote(self._record.id))
        except REFUSALS as refusal:
            raise as_refusal(refusal, api, headers) from None
        if hold.limits:
            headers |= limit_headers(hold.limits, api)
        return hold

    async def _converse(self, plan: Plan, hold: Hold, inspection: Inspection) -> bytes:
        """Returns the reply's ending, once its cost is booked."""
        tab = Tab(self._hub, plan, hold, inspection, self._record)
        try:
            async with tab:
                relay = await self._try_routes(tab, inspection)
                assert tab.call
                return relay.unsent + await self._passage.conclude(tab.call.progress)
        except Blocked as blocked:
            error = blocked_error(blocked)
            if blocked.finding.stage != "output" or not self._relay or not tab.call:
                raise error from None
            return self._relay.remainder() + self._passage.blocked(error, tab.call.progress.usage)
        except ConnectionError:
            raise
        except Exception as failure:
            error = as_api_error(failure, self._record)
            if not self._sink.started or not self._relay:
                raise error from error.__cause__
            self._record.note(error)
            return self._relay.remainder() + self._passage.writer.fail(error)

    async def _try_routes(self, tab: Tab, inspection: Inspection) -> Relay:
        router, record = self._hub.router, self._record
        routes, conversation = self._routes()
        self._input_verdicts = inspection.judge_input()
        if self._input_verdicts:
            self._input_verdicts.add_done_callback(self._interruption.pass_on)
        while True:
            route = routes.pop(0)
            try:
                relay = await self._attempt(route, tab, inspection, has_fallback=bool(routes))
            except ApiError as error:
                if error.fault not in TARGET_FAULTS:
                    raise
                router.failed(route, error)
                record.upstream_errors += ((route.provider, error.code),)
                paid_for = tab.call and tab.call.progress.usage
                if not routes or self._sink.started or paid_for:
                    raise
                await self._wait_for(routes[0], error)
            else:
                router.succeeded(route, conversation)
                return relay

    def _routes(self) -> tuple[list[Route], bytes | None]:
        plan = self._plan
        routes, conversation = list(plan.history.routes), None
        if len(plan.model.routes) > 1:
            conversation, cached = plan.conversation()
            routes = self._hub.router.order(routes, conversation if cached else None)
        return routes * (1 + plan.model.retries), conversation

    async def _wait_for(self, route: Route, error: ApiError) -> None:
        """Honours a provider's Retry-After, or gives up if that is too long for a client."""
        seconds = self._hub.router.health(route).seconds_until_retry
        if seconds > MAX_RETRY_WAIT_SECONDS:
            raise error
        if seconds:
            self._relay = None
            with self._interruption:
                await asyncio.sleep(seconds)

    async def _attempt(
        self, route: Route, tab: Tab, inspection: Inspection, *, has_fallback: bool
    ) -> Relay:
        plan, sink, record = self._plan, self._sink, self._record
        lowered = tab.hold.lowered_cap
        if not lowered and (plan.intake.cap or 0) > plan.max_output:
            lowered = plan.max_output
        self._relay = None
        passage = self._passage = passage_for(self._hub, plan, route)
        call = await passage.call(lowered)
        tab.begin(call, route)
        sink.headers.pop("x-guard-dropped", None)
        if passage.dropped:
            sink.headers["x-guard-dropped"] = ", ".join(dict.fromkeys(passage.dropped))
        if lowered:
            sink.headers["x-guard-max-output"] = str(lowered)
        watch = inspection.watch(self._on_verdict)
        relay = self._relay = Relay(
            call, passage, sink, record, watch, streamed=plan.streamed, has_fallback=has_fallback
        )
        called_at, self._reading = relay.heard_at, True
        try:
            with self._interruption:
                sink.headers |= await call.open(outlive_caller=tab.hold.past_allowance)
                if self._input_verdicts:
                    await asyncio.shield(self._input_verdicts)
                await relay.run()
        except ApiError as error:
            relay.vet(error)
            raise
        finally:
            self._reading = False
            record.upstream_seconds += (
                relay.heard_at if relay.heard_any else time.monotonic()
            ) - called_at
        return relay

    def _on_verdict(self) -> None:
        if relay := self._relay:
            self._hub.spawn(self._aside(relay, relay.catch_up))

    async def _aside(self, relay: Relay, write: Callable[[], Awaitable[None]]) -> None:
        """Writes while the request's own task waits for the provider."""
        try:
            if self._reading and relay is self._relay and not self._interruption.pending:
                await write()
        except (Blocked, ConnectionError) as ending:
            self._interruption.interrupt(ending)

    def interrupt(self, error: ApiError) -> None:
        self._interruption.interrupt(error)

    def tick(self, now: float) -> None:
        settings, relay = self._settings, self._relay
        if self._sink.started and self._sink.is_backlogged():
            if now - (relay.heard_at if relay else self._moved_at) > settings.reader_seconds:
                self._sink.abort()
        elif relay and self._reading:
            patience = settings.idle_seconds if relay.heard_any else settings.first_byte_seconds
            verdicts = self._input_verdicts
            if now - relay.heard_at > patience:
                message = f"The provider sent nothing for {patience:g} seconds. Try again."
                self.interrupt(ApiError(Fault.UPSTREAM_TIMEOUT, message))
            elif (
                now - relay.spoke_at >= settings.heartbeat_seconds
                and self._plan.streamed
                and (verdicts is None or verdicts.done())
            ):
                relay.spoke_at = now
                self._hub.spawn(self._aside(relay, relay.heartbeat))
