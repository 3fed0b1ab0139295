"""Hyperscan says which rules a whole text could match, at a tenth of RE2's cost."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import hyperscan

from policies.guardrails.patterns.rule import Rule

# Characters that fold to ASCII letters or to nothing, as UTF-8. Folded rules must see a text that
# has one, since their triggers run on its raw bytes.
_LETTERLIKE = (
    r"\xc2[\xaa\xba]|\xc4[\xb0-\xb3\xbf]|\xc5[\x80\x89\xbf]|\xc7[\x84-\x8c\xb1-\xb3]"
    r"|\xca[\xb0-\xb8]|\xcb[\xa1-\xa3]",
    r"\xe1[\xb4-\xb6]|\xe1\xba\x9a|\xe2[\x81\x82\x84\x85\x92\x93]|\xe2\xb1[\xbc\xbd]"
    r"|\xe3[\x89\x8b\x8d-\x8f]|\xea\x9f",
    r"\xef\xac[\x80-\x86]|\xef\xbc[\x90-\x99\xa1-\xba]|\xef\xbd[\x81-\x9a]",
    r"\xf0(?:\x90\x9e|\x9c[\xb3]|\x9d[\x90-\x9f]|\x9f[\x84-\x86])|\xf3\xa0",
)
_INVISIBLE = (
    r"\xc2\xad|\xcd\x8f|\xd8[\x80-\x85\x9c]|\xdb\x9d|\xdc\x8f",
    r"\xe0\xa2[\x90\x91]|\xe0\xa3\xa2|\xe1\x85[\x9f\xa0]|\xe1\x9e[\xb4\xb5]|\xe1\xa0[\x8b-\x8f]",
    r"\xe2\x80[\x8b-\x8f\xaa-\xae]|\xe3\x85\xa4",
    r"\xef\xb8[\x80-\x8f]|\xef\xbb\xbf|\xef\xbe\xa0|\xef\xbf[\xb9-\xbb]",
    r"\xf0(?:\x91\x82\xbd|\x91\x83\x8d|\x93[\x90\x91]|\x9b\xb2|\x9d\x85)",
)
DISGUISES = _LETTERLIKE + _INVISIBLE


class Prefilter:
    def __init__(self, rules: Sequence[Rule]) -> None:
        owners: dict[str, list[Rule]] = {}
        for rule in rules:
            for trigger in rule.triggers + (DISGUISES if rule.folded else ()):
                owners.setdefault(trigger, []).append(rule)
        self._owners = list(owners.values())
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[trigger.encode() for trigger in owners],
            ids=list(range(len(owners))),
            flags=hyperscan.HS_FLAG_SINGLEMATCH,
        )
        self._local = threading.local()

    def scan(self, data: bytes, suspects: set[Rule]) -> None:
        """Adds the rules that `data` triggers."""
        try:
            scratch = self._local.scratch
        except AttributeError:
            scratch = self._local.scratch = hyperscan.Scratch(self._database)
        self._database.scan(data, self._note, 0, suspects, scratch)

    def _note(self, trigger: int, _start: int, _end: int, _flags: int, suspects: object) -> None:
        assert isinstance(suspects, set)
        suspects.update(self._owners[trigger])


@lru_cache(maxsize=128)
def prefilter_for(rules: tuple[Rule, ...]) -> Prefilter:
    return Prefilter(rules)
