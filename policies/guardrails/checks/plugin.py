"""An operator's own check: a factory that returns rules, or an async function."""

import inspect
import pkgutil
import runpy
from pathlib import Path
from typing import Any

from policies.guardrails.checks.regex import validate
from policies.guardrails.model import Assess
from policies.guardrails.patterns.rule import Rule
from policies.guardrails.settings import Settings


def build(settings: Settings, base: Path) -> tuple[Rule, ...] | Assess:
    reference = settings.get("factory", str)
    options = settings.get("options", dict, {})
    try:
        return _accepted(_resolve(reference, base)(**options))
    except Exception as error:
        problem = f"cannot use {reference!r}: {type(error).__name__}: {error}"
        raise settings.error("factory", problem) from error


def _resolve(reference: str, base: Path) -> Any:
    source, _, name = reference.rpartition(":")
    if not source:
        raise ValueError("write it as `file.py:function` or `package.module:function`")
    if source.endswith(".py"):
        return runpy.run_path(str(base / source))[name]
    return pkgutil.resolve_name(reference)


def _accepted(product: Any) -> tuple[Rule, ...] | Assess:
    if callable(product) and any(map(inspect.iscoroutinefunction, (product, product.__call__))):
        assess: Assess = product
        return assess
    if isinstance(product, list | tuple) and product and all(isinstance(r, Rule) for r in product):
        for rule in product:
            validate(rule)
        return tuple(product)
    raise TypeError("it must return a list of Rule or an async function")
