"""The kinds of value that an operator gives: how each is read, and its JSON Schema."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from attrs import frozen

from policies.ledger import Budget
from policies.money import parse_usd

Json = dict[str, Any]


@frozen
class Kind:
    schema: Json
    # Raises ValueError, in words that follow the field's name and a colon.
    read: Callable[[Any], Any]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("must be a string")
    return value


def _money(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError('must be a string such as "12.50", since a JSON number can lose digits')
    return value


def _count(value: object) -> int:
    if type(value) is not int:
        raise ValueError("must be a whole number")
    return value


def _digits(value: str) -> int:
    if not (value.isascii() and value.isdigit() and len(value) < 10):
        raise ValueError("must be a whole number")
    return int(value)


def _names(value: object) -> frozenset[str]:
    if not (isinstance(value, list) and all(isinstance(name, str) for name in value)):
        raise ValueError("must be a list of names")
    return frozenset(value)


def _moment(value: object) -> datetime:
    """A date is its first instant, and a time with no zone is UTC."""
    try:
        moment = datetime.fromisoformat(_text(value).strip())
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("must be like 2030-12-31 or 2030-12-31T18:00:00Z") from None


def one_of(*choices: str) -> Kind:
    def read(value: object) -> object:
        if value not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return value

    return Kind({"type": "string", "enum": list(choices)}, read)


def or_null(kind: Kind) -> Kind:
    schema = kind.schema | {"type": [kind.schema["type"], "null"]}
    return Kind(schema, lambda value: None if value is None else kind.read(value))


TEXT = Kind({"type": "string"}, _text)
COUNT = Kind({"type": "integer", "minimum": 1}, _count)
PAGE_SIZE = Kind({"type": "integer", "minimum": 1, "maximum": 1000, "default": 100}, _digits)
NAMES = Kind({"type": "array", "items": {"type": "string"}}, _names)
USD = Kind({"type": "string", "examples": ["12.50"]}, lambda value: parse_usd(_money(value)))
BUDGET = Kind(
    {"type": "string", "examples": ["5", "5/day", "100/month"]},
    lambda value: Budget.parse(_money(value)),
)
MOMENT = Kind({"type": "string", "examples": ["2030-12-31", "2030-12-31T18:00:00Z"]}, _moment)
