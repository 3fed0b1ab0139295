"""The two ways from a client's API to a provider and back: native, or over a bridge."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

import orjson

from gateway.calls import Call, HttpCall, LocalCall
from gateway.config import Route
from gateway.plan import Plan
from policies.ledger import LedgerUnavailable
from providers import echo, sealing
from providers.bridge import Bridge
from providers.dialects.messages import hiding
from providers.dialects.reading import MALFORMED, unreadable_reply
from providers.dialects.table import CHAT, DIALECTS, MESSAGES, Dialect
from providers.dialects.writing import Writer
from providers.errors import ApiError, invalid
from providers.events import Finish, Frame, Json, Meters, Progress, Stop
from providers.request import LocalCall as LocalSettings
from providers.rules import conform

if TYPE_CHECKING:
    from gateway.hub import Hub

KEEP_REASONING_SECONDS = 24 * 3600
_MESSAGES_VERSION = {"anthropic-version": "2023-06-01"}


class Passage(ABC):
    def __init__(self, hub: "Hub", plan: Plan, route: Route) -> None:
        self._hub, self._plan, self._route = hub, plan, route
        self._tenant = plan.caller.key.tenant
        self.writer = self._new_writer()
        self.dropped = list(plan.dropped)

    @abstractmethod
    async def call(self, cap: int | None) -> Call:
        """The call to the provider, not yet opened. `cap` replaces the request's own."""

    @abstractmethod
    def render(self, frames: list[Frame]) -> bytes: ...

    @abstractmethod
    async def conclude(self, progress: Progress) -> bytes:
        """The ending of a reply that passed. It may be sent once the reply is settled."""

    def blocked(self, error: ApiError, usage: Meters | None) -> bytes:
        if self._plan.streamed:
            return self.writer.block(error, usage)
        writer = self._new_writer()
        writer.block(error, usage)
        return orjson.dumps(writer.whole())

    def _new_writer(self) -> Writer:
        caller = self._plan.caller
        return caller.dialect.writer(
            self._plan.request, caller.manner, self._route.vendor.chat_usage
        )

    async def _recall(self, names: list[str]) -> Mapping[str, bytes]:
        return await self._hub.ledger.recall(self._tenant, names) if names else {}

    async def _keep(self, values: Mapping[str, bytes]) -> None:
        # The reply is good and must be paid for, even if its reasoning cannot be stored.
        with contextlib.suppress(LedgerUnavailable):
            await self._hub.ledger.keep(self._tenant, values, KEEP_REASONING_SECONDS)

    def _http(self, dialect: Dialect, body: Json, headers: Mapping[str, str]) -> HttpCall:
        route, streamed = self._route, body.get("stream") is True
        self.dropped += conform(body, dialect.api, route.rules, route.effort)
        if streamed and dialect is CHAT:
            body["stream_options"] = {**(body.get("stream_options") or {}), "include_usage": True}
        prompt = self._hub.config.prompts.get(self._plan.caller.key.prompt or "")
        return HttpCall(
            self._hub.upstream,
            route.urls[dialect.api],
            headers_for(route, dialect, headers),
            encode_body(body),
            dialect.reader(self._plan.intake.choices),
            streamed=streamed,
            secrets=(route.api_key, prompt.text) if prompt else (route.api_key,),
        )


class Native(Passage):
    _hider: hiding.ThinkingHider | None = None
    _whole: Frame | None = None

    async def call(self, cap: int | None) -> Call:
        plan, route, dialect = self._plan, self._route, self._plan.caller.dialect
        body = native_body(self._hub, plan, route)
        if cap or (dialect is MESSAGES and not plan.intake.cap):
            dialect.set_cap(body, cap or plan.max_output, route.rules.cap_field)
        if plan.hides_reasoning and dialect is MESSAGES:
            self._hider = hiding.ThinkingHider()
            await self._put_thinking_back(body)
        return self._http(dialect, body, passed_headers(plan))

    async def _put_thinking_back(self, body: Json) -> None:
        recalled = await self._recall([f"hidden:{c}" for c in hiding.calls_lacking_thinking(body)])
        kept = {}
        for name, sealed in recalled.items():
            reasoning = self._hub.sealer.open(sealed.decode(), self._tenant)
            if reasoning and reasoning.issuer == self._route.name:
                kept[name.removeprefix("hidden:")] = reasoning.items
        hiding.put_back(body, kept)

    def render(self, frames: list[Frame]) -> bytes:
        if not self._plan.streamed:
            self._whole = frames[0] if frames else self._whole
            return b""
        try:
            return self.writer.relay(self._hider.filter(frames) if self._hider else frames)
        except MALFORMED as cause:
            raise unreadable_reply(cause) from cause

    async def conclude(self, progress: Progress) -> bytes:
        try:
            return await self._conclude()
        except MALFORMED as cause:
            raise unreadable_reply(cause) from cause

    async def _conclude(self) -> bytes:
        if self._hider:
            if self._whole:
                self._hider.filter_whole(self._whole)
            for call_id, hidden in self._hider.kept().items():
                reasoning = sealing.Reasoning(self._route.name, MESSAGES.api, hidden)
                sealed = self._hub.sealer.seal(reasoning, self._tenant)
                await self._keep({f"hidden:{call_id}": sealed.encode()})
        return self.writer.relay_whole(self._whole) if self._whole else self.writer.end()


class Bridged(Passage):
    def __init__(self, hub: "Hub", plan: Plan, route: Route) -> None:
        super().__init__(hub, plan, route)
        self._upstream = next(iter(route.urls), None)
        self._bridge = Bridge(
            plan.intake.body,
            plan.caller.dialect.api,
            self._upstream,
            model=route.model,
            rules=route.rules,
            sealer=hub.sealer,
            scope=self._tenant,
            issuer=route.name,
            max_output=plan.max_output,
            show_reasoning=not plan.hides_reasoning,
        )

    async def call(self, cap: int | None) -> Call:
        bridge = self._bridge
        if self._upstream is None:
            self.dropped += bridge.dropped
            return self._local(cap)
        if cap:
            bridge.request.max_output = cap
        body = bridge.encode(await self._recall(bridge.wanted))
        self.dropped += bridge.dropped
        return self._http(DIALECTS[self._upstream], body, bridge.headers)

    def _local(self, cap: int | None) -> Call:
        route, generate = self._route, echo.generate
        if route.kind == "composer":
            from providers.composer import generate
        most = cap or self._plan.max_output
        settings = LocalSettings(route.model, route.api_key, route.base_url, most)
        return LocalCall(generate(self._bridge.request, settings))

    def render(self, frames: list[Frame]) -> bytes:
        events = [event for frame in frames for event in frame.events]
        return self.writer.write(self._bridge.adapt(events))

    async def conclude(self, progress: Progress) -> bytes:
        assert progress.stop
        rest, finish = self._bridge.finish(
            Finish(progress.stop, progress.usage, progress.stop_sequence)
        )
        if self._bridge.kept:
            await self._keep(self._bridge.kept)
        ending = self.writer.write(rest) + self.writer.finish(finish)
        return ending if self._plan.streamed else orjson.dumps(self.writer.whole())

    def blocked(self, error: ApiError, usage: Meters | None) -> bytes:
        rest, _ = self._bridge.finish(Finish(Stop.FILTER))
        closes = self.writer.write(rest) if self._plan.streamed else b""
        return closes + super().blocked(error, usage)


def passage_for(hub: "Hub", plan: Plan, route: Route) -> Passage:
    return (Native if plan.caller.dialect.api in route.urls else Bridged)(hub, plan, route)


def native_body(hub: "Hub", plan: Plan, route: Route) -> Json:
    """A copy for one route, holding no reasoning that another provider issued."""
    body = {**plan.intake.body, "model": route.model}
    if plan.intake.reasoning:
        dialect = plan.caller.dialect
        if foreign := plan.history.foreign_to(route):
            dialect.without_reasoning(body, foreign)
        sealing.restore(body, dialect.api, hub.sealer, plan.caller.key.tenant, route.name)
    return body


def passed_headers(plan: Plan) -> dict[str, str]:
    headers = plan.caller.headers
    return {
        name: value
        for name in plan.caller.dialect.headers
        if (value := headers.get(name)) and value.isascii() and value.isprintable()
    }


def headers_for(route: Route, dialect: Dialect, passed: Mapping[str, str]) -> dict[str, str]:
    required = _MESSAGES_VERSION if dialect is MESSAGES else {}
    return {**required, **passed, **route.credentials}


def encode_body(body: Json) -> bytes:
    try:
        return orjson.dumps(body)
    except TypeError:
        raise invalid("body", "is nested too deeply") from None
