"""The HTTP client through which every provider, moderation endpoint and webhook is called."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import aiohttp
import orjson
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from gateway import __version__
from providers.errors import ApiError, Fault
from providers.failures import explain

MAX_BODY_BYTES = 64 << 20
_MAX_ERROR_BYTES = 1 << 20
# Under the idle limits of providers' load balancers, so that Guard closes first.
_KEEP_ALIVE_SECONDS = 15
# What a stream buffers while its client is behind.
_READ_AHEAD_BYTES = 128 << 10
_HEADERS = {
    "Content-Type": "application/json",
    "Accept-Encoding": "identity",
    "User-Agent": f"guard-gateway/{__version__}",
}
_reused: ContextVar[bool] = ContextVar("reused", default=False)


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


class _Connector(aiohttp.TCPConnector):
    """Tells the calling task whether its connection has carried a request before."""

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)
        protocol: type[ResponseHandler] = _Protocol
        self._factory = partial(protocol, loop=asyncio.get_running_loop())

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        protocol = connection.protocol
        assert isinstance(protocol, _Protocol)
        _reused.set(protocol.used)
        protocol.used = True
        return connection


class Upstream:
    def __init__(self, connect_seconds: float) -> None:
        self._session = aiohttp.ClientSession(
            connector=_Connector(),
            # A shared jar would hand one tenant's cookies to the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=connect_seconds),
            headers=_HEADERS,
            read_bufsize=_READ_AHEAD_BYTES // 2,
        )

    async def close(self) -> None:
        await self._session.close()

    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes, *, retry: bool = True
    ) -> aiohttp.ClientResponse:
        try:
            # A redirect would carry the credential to another host.
            return await self._session.post(url, data=body, headers=headers, allow_redirects=False)
        except TimeoutError as cause:
            message = "The provider did not accept a connection in time. Try again."
            raise ApiError(Fault.UPSTREAM_TIMEOUT, message) from cause
        except (aiohttp.ClientError, OSError) as cause:
            dropped = isinstance(cause, aiohttp.ServerDisconnectedError | OSError)
            fresh = isinstance(cause, aiohttp.ClientConnectorError) or not _reused.get()
            if retry and dropped and not fresh:
                # The provider closed an idle connection just as it was reused.
                return await self.post(url, headers, body, retry=False)
            raise ApiError(Fault.UPSTREAM, "The provider cannot be reached. Try again.") from cause

    async def post_json(self, url: str, headers: Mapping[str, str], body: object) -> Any:
        async with await self.post(url, headers, orjson.dumps(body)) as response:
            if not 200 <= response.status < 300:
                raise await refusal(response, headers.values())
            return orjson.loads(await read_body(response, _MAX_ERROR_BYTES))


async def follow(response: aiohttp.ClientResponse, take: Callable[[bytes], bool]) -> None:
    """Gives `take` each read, and b"" at the end, until it returns False.

    `take` runs in the socket's own callback, since waking a task for each chunk of a stream
    would cost more than handling it. Raises ClientError if the body is cut off.
    """
    content, connection = response.content, response.connection
    protocol = connection and connection.protocol

    def wants_more() -> bool:
        received = -1
        # Taking data can resume a paused parser, which then has more.
        while received != content.total_bytes:
            received = content.total_bytes
            if (data := content.read_nowait()) and not take(data):
                return False
        if content.is_eof():
            take(b"")
            return False
        return True

    def listen() -> None:
        try:
            if not done.done() and not wants_more():
                done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    if wants_more():
        if not isinstance(protocol, _Protocol) or not protocol.connected:
            raise aiohttp.ClientConnectionError
        done = asyncio.get_running_loop().create_future()
        protocol.listener = listen
        try:
            await done
        finally:
            # By now the connection may be serving the next request.
            if protocol.listener is listen:
                protocol.listener = None


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """As much as arrives, up to about `limit` bytes."""
    body = bytearray()
    try:
        while len(body) < limit and (data := await response.content.readany()):
            body += data
    except (aiohttp.ClientError, OSError):
        pass
    return bytes(body)


async def refusal(response: aiohttp.ClientResponse, secrets: Collection[str]) -> ApiError:
    try:
        body = orjson.loads(await read_body(response, _MAX_ERROR_BYTES))
    except ValueError:
        body = None
    said = body if isinstance(body, dict) else {}
    return explain(response.status, said, secrets, retry_after(response))


def retry_after(response: aiohttp.ClientResponse) -> float | None:
    value = response.headers.get("Retry-After", "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return seconds if 0 < seconds < 1e7 else None
