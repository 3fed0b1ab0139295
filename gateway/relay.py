"""Moves one attempt's reply from the provider, through the gate, to the client."""

import time

from gateway.calls import Call
from gateway.gate import Gate
from gateway.passages import Passage
from gateway.record import Record
from gateway.transports import Sink
from policies.guardrails import Blocked, OutputWatch
from providers.errors import ApiError
from providers.events import Frame


class Relay:
    has_fallback = False

    def __init__(
        self, call: Call, passage: Passage, sink: Sink, record: Record, watch: OutputWatch | None
    ) -> None:
        self._call, self._passage, self._sink, self._record = call, passage, sink, record
        self._streamed = passage.streamed
        self._watch, self._gate = watch, watch and Gate(watch)
        # Frames that say nothing yet. While they are unsent, a failure is still an HTTP error.
        self._unsent = b""
        self.heard_at = self.spoke_at = time.monotonic()
        self.heard_any = False

    async def run(self) -> None:
        """Returns when the whole reply has passed and only its ending is left to send."""
        call, progress, watch, gate = self._call, self._call.progress, self._watch, self._gate
        while not progress.ended:
            frames = await call.read()
            self.heard_at, self.heard_any = time.monotonic(), True
            if gate:
                frames = gate.push(frames)
            if frames and (data := self._render(frames)):
                await self._sink.send(data)
            if watch and watch.blocked:
                raise Blocked(watch.blocked)
        if call.error:
            raise call.error
        if watch and gate:
            gate.close()
            if verdicts := watch.finish():
                await self.catch_up()
                await verdicts
            await self.catch_up()

    async def catch_up(self) -> None:
        """Sends what a verdict has cleared since the last read."""
        if self._watch and self._gate:
            if self._watch.blocked:
                raise Blocked(self._watch.blocked)
            if (frames := self._gate.release()) and (data := self._render(frames)):
                await self._sink.send(data)

    async def heartbeat(self) -> None:
        if self._streamed:
            data, self._unsent = self._unsent + self._passage.writer.heartbeat(), b""
            await self._sink.send(data)

    async def ending(self) -> bytes:
        return self._unsent + await self._passage.conclude(self._call.progress)

    def blocked_ending(self, error: ApiError) -> bytes:
        return self._remainder() + self._passage.blocked(error, self._call.progress.usage)

    def failed_ending(self, error: ApiError) -> bytes:
        return self._remainder() + self._passage.writer.fail(error)

    def _remainder(self) -> bytes:
        """What may still be sent of a reply that stops short."""
        rest = self._passage.render(self._gate.cut()) if self._gate else b""
        return self._unsent + rest if self._streamed else b""

    def vet(self, error: ApiError) -> None:
        """A provider's own message can quote the output that it failed on."""
        watch = self._watch
        if watch is None or error is not self._call.error or error.fault.status != 400:
            return
        if watch.check_whole(error.message, True) != error.message or watch.blocked:
            error.message = "The provider refused the request. A guardrail withheld its message."

    def _render(self, frames: list[Frame]) -> bytes:
        data = self._passage.render(frames)
        if self._record.first_token_seconds is None:
            data = self._opening(data)
        if data:
            self.spoke_at = self.heard_at
        return data

    def _opening(self, data: bytes) -> bytes:
        if not self._streamed:
            return b""
        data, self._unsent = self._unsent + data, b""
        if data and self._call.progress.characters:
            self._record.first_token_seconds = self._record.seconds
        elif not self._sink.started and (
            self.has_fallback or self._call.error or b"data:" not in data
        ):
            data, self._unsent = b"", data
        return data
