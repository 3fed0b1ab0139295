"""Checks behind an HTTP endpoint: OpenAI-compatible moderation, and the operator's webhook."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from policies.guardrails.model import Assess, Subject
from policies.guardrails.settings import Settings

_OPENAI_URL = "https://api.openai.com/v1/moderations"
_FLAGGED = "flagged"
# Labels are stored and shown, so an endpoint cannot pass free text off as one.
_LABEL = re.compile(r"[A-Za-z][A-Za-z0-9_./-]{0,39}")


def build_moderation(settings: Settings, environ: Mapping[str, str]) -> Assess:
    url = _url(settings, _OPENAI_URL)
    # OpenAI's key goes to no other host unless the operator says so.
    headers = _authorization(settings, environ, "OPENAI_API_KEY" if url == _OPENAI_URL else "")
    model = settings.get("model", str, "omni-moderation-latest")
    categories = settings.strings("categories", [])

    async def assess(subject: Subject) -> Sequence[str]:
        body = {"model": model, "input": subject.text}
        (result,) = (await subject.services.post_json(url, headers, body))["results"]
        if categories:  # One that the endpoint does not know is an error, not a pass.
            return [name for name in categories if result["categories"][name]]
        raised = [name for name, value in result.get("categories", {}).items() if value]
        return _labels(result["flagged"], raised)

    return assess


def build_webhook(settings: Settings, environ: Mapping[str, str]) -> Assess:
    url = _url(settings, None)
    headers = _authorization(settings, environ, "")

    async def assess(subject: Subject) -> Sequence[str]:
        body = {
            "text": subject.text,
            "tenant": subject.tenant,
            "config": subject.config,
            "stage": subject.stage.value,
        }
        reply = await subject.services.post_json(url, headers, body)
        return _labels(reply["flagged"], reply.get("labels"))

    return assess


def _labels(flagged: object, names: object) -> list[str]:
    if not isinstance(flagged, bool):
        raise TypeError("`flagged` must be true or false")
    if not flagged:
        return []
    names = names if isinstance(names, list) else []
    return [n for n in names if isinstance(n, str) and _LABEL.fullmatch(n)] or [_FLAGGED]


def _url(settings: Settings, default: str | None) -> str:
    url = settings.get("url", str, default)
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise settings.error("url", str(error)) from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise settings.error("url", "must be an http:// or https:// address")
    return url


def _authorization(settings: Settings, environ: Mapping[str, str], default: str) -> dict[str, str]:
    variable = settings.get("api_key_env", str, default)
    if not variable:
        return {}
    if not (key := environ.get(variable, "").strip()):
        raise settings.error("api_key_env", f"the environment variable {variable} is not set")
    return {"Authorization": f"Bearer {key}"}
