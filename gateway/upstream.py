"""The HTTP client through which every provider, moderation endpoint and webhook is called.

It is aiohttp's connection pool, DNS and TLS without ClientSession. A session costs a fifth of
a request's CPU, and what it adds is unwanted here: its cookies would pass from one tenant to the
next, its redirects would carry a credential to another host, and its timeout would cut a stream.
"""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import aiohttp
import orjson
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from gateway import __version__
from gateway.reply import BrokenReplyError, Reply, ReplyProtocol
from providers.errors import ApiError, Fault

# Under the idle limits of providers' load balancers, so that Guard closes first.
_KEEP_ALIVE_SECONDS = 15
_HEADERS = {
    "Accept": "*/*",
    "Accept-Encoding": "identity",
    "Content-Type": "application/json",
    "User-Agent": f"guard-gateway/{__version__}",
}

Adopt = Callable[[Reply], None]


class Upstream:
    def __init__(self, connect_seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._timeout = aiohttp.ClientTimeout(connect=connect_seconds)
        self._pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)
        protocol: type[ResponseHandler] = ReplyProtocol
        self._pool._factory = partial(protocol, loop=self._loop)
        self._prepared = lru_cache(maxsize=1024)(self._prepare)

    async def close(self) -> None:
        await self._pool.close()

    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes, adopt: Adopt | None = None
    ) -> Reply:
        """Returns once the reply's headers have come.

        `adopt` gets the reply before that, and with it the duty to close it after a cancel.
        """
        request, head = self._prepared(url, tuple(headers.items()))
        message = b"%bContent-Length: %d\r\n\r\n" % (head, len(body)), body
        try:
            reply = await self._send(request, message, adopt)
            reply = reply or await self._send(request, message, adopt)
        except TimeoutError as cause:
            late = "The provider did not accept a connection in time. Try again."
            raise ApiError(Fault.UPSTREAM_TIMEOUT, late) from cause
        except (aiohttp.ClientError, BrokenReplyError, OSError) as cause:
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
        self, request: aiohttp.ClientRequest, message: tuple[bytes, ...], adopt: Adopt | None
    ) -> Reply | None:
        """None if the provider closed an idle connection just as it was reused."""
        connection = await self._pool.connect(request, [], self._timeout)
        protocol, transport = connection.protocol, connection.transport
        assert isinstance(protocol, ReplyProtocol)
        reused, protocol.used = protocol.used, True
        reply = Reply(connection, protocol)
        try:
            if transport is None or transport.is_closing():
                raise BrokenReplyError
            transport.writelines(message)
            if adopt:
                adopt(reply)
            await reply.head()
        except BaseException as error:
            if not (adopt and isinstance(error, asyncio.CancelledError)):
                reply.close()
            if reused and not reply.received and isinstance(error, BrokenReplyError):
                return None
            raise
        return reply


def _unreachable() -> ApiError:
    return ApiError(Fault.UPSTREAM, "The provider cannot be reached. Try again.")
