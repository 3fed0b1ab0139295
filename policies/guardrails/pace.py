"""Shares the event loop during long work."""

import asyncio
from time import monotonic

_TURN_SECONDS = 0.002


class Pace:
    __slots__ = ("_until",)

    def __init__(self) -> None:
        self._until = monotonic() + _TURN_SECONDS

    def due(self) -> bool:
        return monotonic() > self._until

    async def rest(self) -> None:
        await asyncio.sleep(0)
        self._until = monotonic() + _TURN_SECONDS
