"""Replaces matches, which come in order, with their placeholders."""

from collections.abc import Iterable

from policies.guardrails.model import Action, Mask
from policies.guardrails.patterns.scanner import Match


def add_mask(masks: list[Mask], match: Match) -> None:
    """Matches that overlap share the first one's placeholder."""
    if masks and match.start < masks[-1].end:
        masks[-1] = masks[-1]._replace(end=max(masks[-1].end, match.end))
    else:
        masks.append(Mask(match.start, match.end, match.placeholder))


class Masker:
    """Masks a whole text bit by bit, so that a long one leaves no large step for the end."""

    __slots__ = ("_masks", "_pieces", "_position", "_text")

    def __init__(self, text: str) -> None:
        self._text = text
        self._masks: list[Mask] = []
        self._pieces: list[str] = []
        self._position = 0

    def add(self, matches: Iterable[Match]) -> None:
        for match in matches:
            if match.finding.action is Action.MASK:
                add_mask(self._masks, match)
        self._write(len(self._masks) - 1)  # The last one may yet grow.

    def result(self) -> str:
        """The very same text if nothing was masked."""
        if not self._masks:
            return self._text
        self._write(1)
        return "".join((*self._pieces, self._text[self._position :]))

    def _write(self, count: int) -> None:
        pieces: list[str] = []
        for start, end, placeholder in self._masks[:count]:
            pieces += self._text[self._position : start], placeholder
            self._position = end
        self._pieces.append("".join(pieces))
        del self._masks[:count]
