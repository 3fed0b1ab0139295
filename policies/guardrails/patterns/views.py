"""The two forms in which text is searched, and the way back to its own offsets.

A view maps each character to bytes on its own, so it does not matter where a stream is cut.
"""

import codecs
import re
import unicodedata
from collections.abc import Callable

View = Callable[[str], bytes]

_TAGS = range(0xE0020, 0xE007F)  # Invisible copies of ASCII, which models can read.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
# One call folds a stretch of other scripts, with the spaces and short words inside it.
_STRETCH = re.compile(r"(?:[^\x00-\x7f]+[\x00-\x7f]{0,8})+")
_REMEMBERED = 32_768

# RE2 takes an underscore for a letter, which would let Markdown's `_emphasis_` hide a word.
UNDERSCORE = "\x01"
_ASCII_FOLDS = bytes(range(256)).lower().replace(b"_", UNDERSCORE.encode())


def fold_char(char: str) -> str:
    if ord(char) in _TAGS:
        return chr(ord(char) - 0xE0000).lower()
    if unicodedata.category(char) == "Cf" or _BLANKS.match(char):
        return ""
    if char in "ßẞ":  # As "ss" it would send all German text past the prefilter.
        return "ß"
    if char in "İı":
        return "i"
    if char in "‘’":
        return "'"
    if char in "“”":
        return '"'
    if char.isspace() and not char.isascii():
        return " "
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", char).casefold())


class _Folds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        if len(self) >= _REMEMBERED:
            self.clear()
        self[code] = fold_char(chr(code))
        return self[code]


_FOLDS = _Folds()


def plain(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _fold_stretch(error: UnicodeError) -> tuple[bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    stretch = _STRETCH.match(error.object, error.start)
    assert stretch
    return plain(stretch[0].translate(_FOLDS)), stretch.end()


# The ASCII codec passes over English far faster than a search for other characters could.
codecs.register_error("guard-fold", _fold_stretch)


def folded(text: str) -> bytes:
    return text.encode("ascii", "guard-fold").translate(_ASCII_FOLDS)


class Offsets:
    """Finds the character behind a byte of a view. Cheap when asked in rising order."""

    __slots__ = ("_byte", "_index", "_text", "_view")

    def __init__(self, text: str, view: View) -> None:
        self._text = text
        self._view = view
        self._index = self._byte = 0

    def index(self, byte: int) -> int:
        text = self._text
        if text.isascii():
            return byte
        if byte < self._byte:
            self._index = self._byte = 0
        step = byte - self._byte + 1
        while step and self._index < len(text):
            piece = text[self._index : self._index + step]
            reached = self._byte + len(self._view(piece))
            if reached > byte:
                step = len(piece) // 2
            else:
                self._index += len(piece)
                self._byte = reached
        return self._index
