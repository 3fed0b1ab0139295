"""Each module builds one kind of check from its settings."""

from collections.abc import Callable

from policies.guardrails.checks import (
    injection,
    judge,
    keywords,
    pii,
    plugin,
    regex,
    remote,
    secrets,
    tools,
    urls,
)
from policies.guardrails.model import Assess
from policies.guardrails.patterns.rule import Rule
from policies.guardrails.settings import Settings, Surroundings

__all__ = ["KINDS", "build", "tools"]

_BUILDERS: dict[str, Callable[[Settings], tuple[Rule, ...] | Assess]] = {
    "secrets": secrets.build,
    "pii": pii.build,
    "keywords": keywords.build,
    "regex": regex.build,
    "urls": urls.build,
    "prompt_injection": injection.build,
    "judge": judge.build,
}
_REMOTE = {"moderation": remote.build_moderation, "webhook": remote.build_webhook}
KINDS = (*_BUILDERS, *_REMOTE, "tools", "python")


def build(kind: str, settings: Settings, around: Surroundings) -> tuple[Rule, ...] | Assess:
    """The rules of a pattern check, or the function of a slow one."""
    if kind == "python":
        return plugin.build(settings, around.folder)
    if kind in _REMOTE:
        return _REMOTE[kind](settings, around.environ)
    return _BUILDERS[kind](settings)
