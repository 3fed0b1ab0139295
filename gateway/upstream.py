"""The HTTP client through which every provider, moderation endpoint and webhook is called.

It is aiohttp's connection pool, TLS and parser without ClientSession. A session costs a fifth of
a request's CPU, and what it adds is unwanted here: its cookies would pass from one tenant to the
next, its redirects would carry a credential to another host, and its timeout would cut a stream.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection, Mapping
from email.utils import parsedate_to_datetime
from functools import lru_cache, partial
from typing import Any

import aiohttp
import orjson
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage
from yarl import URL

from gateway import __version__
from providers.errors import ApiError, Fault
from providers.failures import explain

_MAX_SMALL_BODY_BYTES = 1 << 20
# Under the idle limits of providers' load balancers, so that Guard closes first.
_KEEP_ALIVE_SECONDS = 15
# What a stream buffers while its client is behind.
_READ_AHEAD_BYTES = 128 << 10
_HEADERS = {
    "Accept": "*/*",
    "Accept-Encoding": "identity",
    "Content-Type": "application/json",
    "User-Agent": f"guard-gateway/{__version__}",
}


class _Protocol(ResponseHandler):
    used = False
    listener: Callable[[], None] | None = None

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if data and self.listener:
            self.listener()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        if self.listener:
            self.listener()

    def resume_reading(self, resume_parser: bool = True) -> None:
        # aiohttp asks once for every HTTP chunk that it hands over, and runs its parser each time.
        if self._reading_paused:
            super().resume_reading(resume_parser)


class Reply:
    """Its connection goes back to the pool when the body ends. `close` is for any other end."""

    def __init__(
        self, connection: Connection, head: RawResponseMessage, content: aiohttp.StreamReader
    ) -> None:
        self.status, self.headers = head.code, head.headers
        self._connection, self._content = connection, content
        content.on_eof(connection.release)

    @property
    def closed(self) -> bool:
        return self._connection.protocol is None

    def close(self) -> None:
        _drop(self._connection)

    async def follow(self, take: Callable[[bytes], bool]) -> None:
        """Gives `take` each read, and b"" at the end, until it returns False.

        `take` runs in the socket's own callback, since waking a task for each chunk of a stream
        would cost more than handling it. Raises ClientError if the body is cut off.
        """
        if not self._offer(take):
            return
        protocol = self._connection.protocol
        if not isinstance(protocol, _Protocol) or not protocol.connected:
            raise aiohttp.ClientConnectionError
        done = asyncio.get_running_loop().create_future()

        def listen() -> None:
            try:
                if not done.done() and not self._offer(take):
                    done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        protocol.listener = listen
        try:
            await done
        finally:
            # By now the connection may be serving the next request.
            if protocol.listener is listen:
                protocol.listener = None

    def _offer(self, take: Callable[[bytes], bool]) -> bool:
        """Returns True if `take` has had all there is so far, and wants more."""
        content, received = self._content, -1
        # Taking data can resume a paused parser, which then has more.
        while received != content.total_bytes:
            received = content.total_bytes
            if (data := content.read_nowait()) and not take(data):
                return False
        if content.is_eof():
            take(b"")
            return False
        return True

    async def small_body(self) -> bytes:
        """As much as arrives of a body that should be short."""
        body = bytearray()

        def take(data: bytes) -> bool:
            body.extend(data)
            return len(body) < _MAX_SMALL_BODY_BYTES

        with contextlib.suppress(aiohttp.ClientError):
            await self.follow(take)
        return bytes(body)

    async def refusal(self, secrets: Collection[str]) -> ApiError:
        try:
            body = orjson.loads(await self.small_body())
        except ValueError:
            body = None
        said = body if isinstance(body, dict) else {}
        return explain(self.status, said, secrets, self.retry_after())

    def retry_after(self) -> float | None:
        value = self.headers.get("Retry-After", "")
        try:
            seconds = float(value)
        except ValueError:
            try:
                seconds = parsedate_to_datetime(value).timestamp() - time.time()
            except ValueError:
                return None
        return seconds if 0 < seconds < 1e7 else None


class Upstream:
    def __init__(self, connect_seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._timeout = aiohttp.ClientTimeout(connect=connect_seconds)
        self._pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)
        protocol: type[ResponseHandler] = _Protocol
        self._pool._factory = partial(protocol, loop=self._loop)
        self._prepared = lru_cache(maxsize=1024)(self._prepare)

    async def close(self) -> None:
        await self._pool.close()

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        """Returns once the reply's headers have come."""
        request, head = self._prepared(url, tuple(headers.items()))
        message = b"%bContent-Length: %d\r\n\r\n" % (head, len(body)), body
        try:
            reply = await self._send(request, message) or await self._send(request, message)
        except TimeoutError as cause:
            late = "The provider did not accept a connection in time. Try again."
            raise ApiError(Fault.UPSTREAM_TIMEOUT, late) from cause
        except (aiohttp.ClientError, HttpProcessingError, OSError) as cause:
            raise _unreachable() from cause
        if reply is None:
            raise _unreachable()
        return reply

    async def post_json(self, url: str, headers: Mapping[str, str], body: object) -> Any:
        with contextlib.closing(await self.post(url, headers, orjson.dumps(body))) as reply:
            if not 200 <= reply.status < 300:
                raise await reply.refusal(headers.values())
            return orjson.loads(await reply.small_body())

    def _prepare(
        self, url: str, headers: tuple[tuple[str, str], ...]
    ) -> tuple[aiohttp.ClientRequest, bytes]:
        """What the pool knows a host by, and all of a request's head but its length."""
        request = aiohttp.ClientRequest(
            "POST", URL(url), headers=_HEADERS | dict(headers), loop=self._loop
        )
        request.headers.popall("Content-Length", None)
        lines = [f"POST {request.url.raw_path_qs} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in request.headers.items()]
        if not all(line.isprintable() for line in lines):
            raise ValueError("a header holds a control character")
        return request, "".join(f"{line}\r\n" for line in lines).encode()

    async def _send(
        self, request: aiohttp.ClientRequest, message: tuple[bytes, ...]
    ) -> Reply | None:
        """None if the provider closed an idle connection just as it was reused."""
        connection = await self._pool.connect(request, [], self._timeout)
        protocol, transport = connection.protocol, connection.transport
        assert isinstance(protocol, _Protocol)
        reused, protocol.used = protocol.used, True
        try:
            if transport is None or transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            protocol.set_response_params(read_until_eof=True, read_bufsize=_READ_AHEAD_BYTES // 2)
            transport.writelines(message)
            head, content = await protocol.read()
            while head.code < 200:
                head, content = await protocol.read()
        except BaseException as error:
            _drop(connection)
            if reused and isinstance(error, aiohttp.ClientConnectionError):
                return None
            raise
        return Reply(connection, head, content)


def _drop(connection: Connection) -> None:
    # Closing alone would first wait to send a body that the provider may never read.
    if transport := connection.transport:
        transport.abort()
    connection.close()


def _unreachable() -> ApiError:
    return ApiError(Fault.UPSTREAM, "The provider cannot be reached. Try again.")
