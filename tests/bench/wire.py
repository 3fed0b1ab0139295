"""The least HTTP/1.1 that will do, so that the load leaves the cores to what is measured."""

import asyncio
import re

# uvloop accepts one connection from each listener in a turn of its loop.
LISTENERS = 32
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_CHUNKED = re.compile(rb"\r\ntransfer-encoding: *chunked", re.IGNORECASE)
_LAST_CHUNK = b"\r\n0\r\n\r\n"


def chunked(frames):
    return b"".join(b"%x\r\n%b\r\n" % (len(frame), frame) for frame in frames)


def body_of(head, pieces):
    data = b"".join(pieces)
    if not _CHUNKED.search(head):
        return data
    chunks, at = [], 0
    while size := int(data[at : (line_end := data.index(b"\r\n", at))], 16):
        at = line_end + 2 + size + 2
        chunks.append(data[line_end + 2 : at - 2])
    return b"".join(chunks)


class HttpReader(asyncio.Protocol):
    """Finds where each message ends, given that none is pipelined, and leaves it undecoded."""

    def connection_made(self, transport):
        self.transport = transport
        self._reset()

    def _reset(self):
        self._head, self._pieces, self._tail, self._left = None, [], b"", None

    def data_received(self, data):
        if self._head is None:
            head, found, data = (self._tail + data).partition(b"\r\n\r\n")
            if not found:
                self._tail = head
                return
            self._head, self._tail = head, b"\r\n"
            if not _CHUNKED.search(head):
                length = _LENGTH.search(head)
                self._left = int(length[1]) if length else 0
        self._pieces.append(data)
        self.arrived()
        if self._left is None:
            self._tail = (self._tail + data[-7:])[-7:]
        else:
            self._left -= len(data)
        if self._left == 0 or self._tail == _LAST_CHUNK:
            head, pieces = self._head, self._pieces
            self._reset()
            self.received(head, pieces)

    def arrived(self):
        """Called once for each piece of the body."""

    def received(self, head, pieces):
        raise NotImplementedError
