"""Allows or denies tools by name."""

import fnmatch
from collections.abc import Callable

from policies.guardrails.settings import Settings


def build(settings: Settings) -> Callable[[str], bool]:
    limited = "allow" in settings
    if not limited and "deny" not in settings:
        raise settings.error("allow", "either this or `deny` is required")
    allow = settings.strings("allow", [])
    deny = [pattern.casefold() for pattern in settings.strings("deny", [])]

    def permits(name: str) -> bool:
        # Some clients run a tool whatever the case of its name, so a denial ignores case.
        if any(fnmatch.fnmatchcase(name.casefold(), pattern) for pattern in deny):
            return False
        return not limited or any(fnmatch.fnmatchcase(name, pattern) for pattern in allow)

    return permits
