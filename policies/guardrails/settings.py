"""Reads a table of settings, with errors that name the setting."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_KINDS = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    list: "a list",
    dict: "a table",
}


def suggestion(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"expected one of {', '.join(known)}"


class Surroundings(NamedTuple):
    """What settings may refer to: files beside the config, and variables."""

    folder: Path
    environ: Mapping[str, str]


class Settings:
    def __init__(self, table: object, path: str) -> None:
        if not isinstance(table, Mapping):
            raise ValueError(f"{path}: must be a table")
        self._table = table
        self._asked: dict[str, None] = {}
        self.path = path

    def __contains__(self, name: str) -> bool:
        return name in self._table

    def error(self, name: str, problem: str) -> ValueError:
        return ValueError(f"{self.path}.{name}: {problem}")

    def get(self, name: str, kind: type[T], default: T | None = None) -> T:
        """Without a default, the setting is required."""
        self._asked[name] = None
        value: Any = self._table.get(name, default)
        if value is None:
            close = difflib.get_close_matches(name, self._table.keys() - self._asked, n=1)
            raise self.error(name, "is required" + (f" (found {close[0]!r})" if close else ""))
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind:
            raise self.error(name, f"must be {_KINDS[kind]}")
        return value

    def number(self, name: str, default: T, least: float, most: float) -> T:
        value: Any = self.get(name, type(default), default)
        if not least <= value <= most:
            raise self.error(name, f"must be from {least:,} to {most:,}")
        return self.get(name, type(default), default)

    def choice(self, name: str, known: Collection[str], default: str | None = None) -> str:
        return self._known(name, self.get(name, str, default), known)

    def strings(self, name: str, default: Sequence[str] | None = None) -> list[str]:
        """Without a default, at least one is required."""
        values = self.get(name, list, None if default is None else list(default))
        if default is None and not values:
            raise self.error(name, "must not be empty")
        for index, value in enumerate(values):
            if not isinstance(value, str) or not value.strip():
                raise self.error(f"{name}[{index}]", "must be a string that is not blank")
        return values

    def choices(self, name: str, known: Collection[str]) -> list[str]:
        """Some of `known`, in its order; all of them by default."""
        chosen = self.strings(name, None if name in self else list(known))
        for index, value in enumerate(chosen):
            self._known(f"{name}[{index}]", value, known)
        return [value for value in known if value in chosen]

    def finish(self) -> None:
        """Refuses whatever nobody asked for."""
        for name in self._table:
            if name not in self._asked:
                raise self.error(name, f"unknown setting; {suggestion(name, self._asked)}")

    def _known(self, name: str, value: str, known: Collection[str]) -> str:
        if value not in known:
            raise self.error(name, f"{value!r} is unknown; {suggestion(value, known)}")
        return value
