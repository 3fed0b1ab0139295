"""The models whose prices and sizes ship with Guard, one file for each provider kind."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from attrs import frozen

from policies.pricing.price import Price
from policies.pricing.table import parse_price

_LISTS = Path(__file__).parent / "lists"
_SAME_AS = {"azure": "openai"}
_SNAPSHOT = re.compile(r"-\d{4}-?\d\d-?\d\d$")


@frozen
class BuiltinModel:
    price: Price
    context_tokens: int
    max_output_tokens: int


@cache
def builtin_models(kind: str) -> Mapping[str, BuiltinModel]:
    """By the provider's own model id. Empty for a kind with no list."""
    path = _LISTS / f"{_SAME_AS.get(kind, kind)}.toml"
    if not path.is_file():
        return {}
    shared = tomllib.loads(path.read_text("utf-8"))
    models = {}
    for name, table in shared.pop("models").items():
        sizes = table.pop("context_tokens"), table.pop("max_output_tokens")
        models[name] = BuiltinModel(parse_price(shared | table), *sizes)
    return models


def builtin_model(kind: str, model: str) -> BuiltinModel | None:
    """A dated snapshot, such as claude-haiku-4-5-20251001, is its model unless listed itself."""
    models = builtin_models(kind)
    return models.get(model) or models.get(_SNAPSHOT.sub("", model))


def builtin_price(kind: str, model: str) -> Price | None:
    found = builtin_model(kind, model)
    return found.price if found else None
