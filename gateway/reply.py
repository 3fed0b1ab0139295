"""A provider's HTTP reply, read in the socket's own callback.

A stream is hundreds of tiny HTTP chunks. aiohttp's reader runs eight Python calls for each, and
then wakes a task, which together cost more than checking and billing the text. httptools, which
wraps the same llhttp parser, appends them to a list.
"""

import asyncio
import contextlib
import time
import zlib
from collections.abc import Callable, Collection
from email.utils import parsedate_to_datetime

import httptools
import orjson
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from providers.errors import ApiError
from providers.failures import explain

MAX_HEAD_BYTES = 256 << 10
MAX_SMALL_BODY_BYTES = 1 << 20
# What a stream buffers while its client is behind.
READ_AHEAD_BYTES = 128 << 10
_MAX_EXPANDED_READ = 64 << 20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class BrokenReplyError(Exception):
    """The connection ended before the reply did, or what came was not HTTP."""


class ReplyProtocol(ResponseHandler):
    """A connection of aiohttp's pool that hands its bytes to a Reply."""

    used = False
    reply: "Reply | None" = None

    def data_received(self, data: bytes) -> None:
        if self.reply:
            self.reply.feed(data)
        else:
            self.abort()  # nothing was asked, so the next reply could not be told from this

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        if self.reply:
            self.reply.feed_eof(clean=exc is None)


class Reply:
    """Its connection goes back to the pool when the body ends. `close` is for any other end."""

    status = 0
    received = 0
    closed = False

    def __init__(self, connection: Connection, protocol: ReplyProtocol) -> None:
        # By lower-case name.
        self.headers: dict[str, str] = {}
        self._connection, self._protocol = connection, protocol
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._inflater: zlib._Decompress | None = None
        self._complete = self._reusable = False
        self._taken = 0
        self._listener: Callable[[], bool] | None = None
        protocol.reply = self

    def on_message_begin(self) -> None:
        if self._complete:
            raise BrokenReplyError  # a second reply to one request

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        assert self._parser
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self._reusable = status, self._parser.should_keep_alive()
            # Guard asks for no compression, but a proxy may not listen.
            if self.headers.get("content-encoding") in ("gzip", "deflate"):
                self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)

    def on_message_complete(self) -> None:
        self._complete = bool(self.status)

    def feed(self, data: bytes) -> None:
        assert self._parser
        self.received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close()
        if self._complete:
            # After an early reply, the next request would queue behind the rest of this one.
            self.close(reuse=self._reusable and not self._is_sending())
        elif not self.status and self.received > MAX_HEAD_BYTES:
            self.close()
        if self._listener:
            self._notify()
        elif self.received - self._taken > READ_AHEAD_BYTES and not self.closed:
            self._transport.pause_reading()

    def feed_eof(self, *, clean: bool) -> None:
        framed = "content-length" in self.headers or "transfer-encoding" in self.headers
        self._complete = clean and bool(self.status) and not framed
        self.close()
        if self._listener:
            self._notify()

    def close(self, *, reuse: bool = False) -> None:
        if self.closed:
            return
        self.closed, self._parser, self._protocol.reply = True, None, None
        if reuse:
            self._connection.release()
        else:
            # Closing alone would first wait to send a body that the provider may never read.
            self._protocol.abort()
            self._connection.close()

    @property
    def _transport(self) -> asyncio.Transport:
        assert self._protocol.transport
        return self._protocol.transport

    def _is_sending(self) -> bool:
        return not self.closed and self._transport.get_write_buffer_size() > 0

    async def head(self) -> None:
        """Returns once the status and headers have come."""
        if self._lacks_head():
            await self._listen(self._lacks_head)

    def _lacks_head(self) -> bool:
        if self.closed and not self.status:
            raise BrokenReplyError
        return not self.status

    async def follow(self, take: Callable[[bytes], bool]) -> None:
        """Gives `take` each read, and b"" at the end, until it returns False."""

        def offer() -> bool:
            if chunks := self._chunks:
                data, self._taken = b"".join(chunks), self.received
                chunks.clear()
                if self._inflater:
                    data = self._inflate(data)
                if data and not take(data):
                    return False
            if self._complete:
                take(b"")
                return False
            if self.closed:
                raise BrokenReplyError
            return True

        if offer():
            self._transport.resume_reading()
            await self._listen(offer)

    def _inflate(self, data: bytes) -> bytes:
        assert self._inflater
        with contextlib.suppress(zlib.error):
            data = self._inflater.decompress(data, _MAX_EXPANDED_READ)
            if not self._inflater.unconsumed_tail:
                return data
        raise BrokenReplyError

    async def _listen(self, wants_more: Callable[[], bool]) -> None:
        self._done = asyncio.get_running_loop().create_future()
        self._listener = wants_more
        try:
            await self._done
        finally:
            self._listener = None

    def _notify(self) -> None:
        assert self._listener
        try:
            if self._done.done() or self._listener():
                return
            self._done.set_result(None)
        except Exception as error:
            self._done.set_exception(error)
        self._listener = None

    async def small_body(self) -> bytes:
        """As much as arrives of a body that should be short."""
        body = bytearray()

        def take(data: bytes) -> bool:
            body.extend(data)
            return len(body) < MAX_SMALL_BODY_BYTES

        with contextlib.suppress(BrokenReplyError):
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
        value = self.headers.get("retry-after", "")
        try:
            seconds = float(value)
        except ValueError:
            try:
                seconds = parsedate_to_datetime(value).timestamp() - time.time()
            except ValueError:
                return None
        return seconds if 0 < seconds < 1e7 else None
