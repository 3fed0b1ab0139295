"""Reads a run of text frames with one parse, once a dialect has read the first of them.

Nearly every frame of a stream repeats the one before it but for its text. Replacing the bytes
that repeat with commas leaves a JSON array of the values that differ. Anything else that
differs leaves invalid JSON or a wrong count, and the frames go to the dialect one by one.
"""

import re
from functools import cache

import orjson

from providers.events import Delta, Frame

# Fields that change with every frame and hold nothing of the reply.
_NOISE = b"sequence_number|obfuscation"
_VALUE = rb'"[^"\\]*(?:\\.[^"\\]*)*"|\d+'


@cache
def _slots(text_field: str) -> re.Pattern[bytes]:
    return re.compile(rb'("(?:%b|%b)": ?)(?:%b)' % (text_field.encode(), _NOISE, _VALUE))


class Shape:
    """A text frame with holes where its values go."""

    def __init__(self, model: Frame, delta: Delta, fixed: list[bytes], text_slot: int) -> None:
        self._payload = model.payload
        self._part = delta.part
        self._path = delta.path
        self._head, *self._inner, self._tail = fixed
        self._seam = self._tail + self._head
        self._landmark = max(fixed, key=len)
        self._slot_count = len(fixed) - 1
        self._text_slot = text_slot

    @classmethod
    def of(cls, frame: Frame, delta: Delta) -> "Shape | None":
        text_field = str(delta.path[-1])
        *around, tail = _slots(text_field).split(frame.raw)
        names = around[1::2]
        label = b'"%b"' % text_field.encode()
        text_slots = [slot for slot, name in enumerate(names) if name.startswith(label)]
        if len(text_slots) != 1:
            return None
        fixed = [before + name for before, name in zip(around[::2], names, strict=True)]
        return cls(frame, delta, [*fixed, tail], text_slots[0])

    def read(self, frames: bytes, start: int) -> Frame | None:
        """The frames of this shape from `start` on, as one; None if they are not all alike."""
        if not frames.startswith(self._head, start):
            return None
        last = frames.rfind(self._landmark, start)
        end = frames.rfind(self._tail, start, frames.find(b"\n\n", last) + 2)
        if last < 0 or end < 0:
            return None
        between = frames[start + len(self._head) : end]
        values = between.replace(self._seam, b",")
        count = 1 + (len(between) - len(values)) // (len(self._seam) - 1)
        for fixed in self._inner:
            values = values.replace(fixed, b",")
        try:
            parsed = orjson.loads(b"[%b]" % values)
            pieces = parsed[self._text_slot :: self._slot_count]
            text = "".join(pieces)
        except (ValueError, TypeError):
            return None
        if len(parsed) != count * self._slot_count:
            return None
        raw = frames[start : end + len(self._tail)]
        return Frame(raw, (Delta(self._part, text, self._path),), False, pieces, self._payload)
