"""Delivers an exchange over HTTP, as server-sent events or as one JSON body."""

import asyncio

from aiohttp import web

_SSE_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


class _Stream(web.StreamResponse):
    # The headers leave in the same packet as the first frames.
    _send_headers_immediately = False


class HttpSink:
    response: web.StreamResponse
    _chunked_transport: asyncio.Transport | None = None

    def __init__(self, request: web.Request, headers: dict[str, str], *, streamed: bool) -> None:
        self._request = request
        self._streamed = streamed
        self.headers = headers
        self.started = False

    async def send(self, frames: bytes) -> None:
        if not self.started:
            await self._start(_Stream(headers=self.headers | _SSE_HEADERS))
            if "Transfer-Encoding" in self.response.headers:
                self._chunked_transport = self._request.transport
        await self.response.write(frames)

    def send_now(self, frames: bytes) -> bool:
        transport = self._chunked_transport
        if transport is None or transport.is_closing() or transport.get_write_buffer_size():
            return False
        transport.write(b"%x\r\n%b\r\n" % (len(frames), frames))
        return True

    async def end(self, data: bytes) -> None:
        if not self._streamed:
            self.headers["Content-Type"] = "application/json"
            await self._start(web.Response(body=data, headers=self.headers))
            data = b""
        elif not self.started:
            await self._start(_Stream(headers=self.headers | _SSE_HEADERS))
        await self.response.write_eof(data)

    async def _start(self, response: web.StreamResponse) -> None:
        self.started, self.response = True, response
        await response.prepare(self._request)

    def backlog(self) -> int:
        transport = self._request.transport
        return transport.get_write_buffer_size() if transport else 0

    def abort(self) -> None:
        if transport := self._request.transport:
            transport.abort()
