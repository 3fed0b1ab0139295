"""Reads an openai-guardrails pipeline file as Guard's own checks."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from policies.guardrails.model import Stage
from policies.guardrails.settings import Settings

Table = dict[str, Any]

_ENTITIES = {
    "EMAIL_ADDRESS": "email",
    "PHONE_NUMBER": "phone",
    "CREDIT_CARD": "card",
    "IBAN_CODE": "iban",
    "US_SSN": "ssn",
    "IP_ADDRESS": "ip",
}


def read_pipeline(file: Path, path: str) -> list[tuple[Stage, Settings]]:
    try:
        pipeline = Settings(json.loads(file.read_bytes()), path)
    except OSError as error:
        raise ValueError(f"{path}: cannot read {file}: {error.strerror}") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path}: {file} is not JSON: {error}") from None
    pipeline.number("version", 1, 1, 1)
    bundles = {stage: pipeline.get(stage.value, dict, {}) for stage in Stage}
    pipeline.finish()
    if not any(bundles.values()):
        raise ValueError(f"{path}: {file} has no pre_flight, input or output stage")
    return [
        (stage, entry)
        for stage, bundle in bundles.items()
        for entry in _entries(stage, Settings(bundle, f"{path}.{stage}"))
    ]


def _entries(stage: Stage, bundle: Settings) -> Iterator[Settings]:
    bundle.number("version", 1, 1, 1)
    bundle.get("stage_name", str, "")
    options = Settings(bundle.get("config", dict, {}), f"{bundle.path}.config")
    options.get("concurrency", int, 0)
    alert_only = options.get("suppress_tripwire", bool, False)
    options.finish()
    for index, table in enumerate(bundle.get("guardrails", list, [])):
        guardrail = Settings(table, f"{bundle.path}.guardrails[{index}]")
        name = guardrail.get("name", str)
        if name not in _TRANSLATIONS:
            known = ", ".join(_TRANSLATIONS)
            raise guardrail.error("name", f"Guard has no {name!r} check; it has {known}")
        config = Settings(guardrail.get("config", dict, {}), f"{guardrail.path}.config")
        for check in _TRANSLATIONS[name](config):
            mode = check.get("mode", "block")
            if mode == "mask" and stage is Stage.INPUT:
                raise config.error("block", "input cannot mask; set it, or use pre_flight")
            if mode == "block" and alert_only:
                mode = "alert"
            yield Settings({**check, "mode": mode}, config.path)
        config.finish()
        guardrail.finish()
    bundle.finish()


def _keywords(config: Settings) -> Iterator[Table]:
    yield {"check": "keywords", "keywords": config.strings("keywords")}


def _moderation(config: Settings) -> Iterator[Table]:
    yield {"check": "moderation", "categories": config.strings("categories", [])}


def _pii(config: Settings) -> Iterator[Table]:
    if config.get("detect_encoded_pii", bool, False):
        raise config.error("detect_encoded_pii", "Guard does not decode text to look for PII")
    yield {
        "check": "pii",
        "mode": "block" if config.get("block", bool, False) else "mask",
        "entities": [_ENTITIES[name] for name in config.choices("entities", _ENTITIES)],
    }


def _secrets(config: Settings) -> Iterator[Table]:
    threshold = config.choice("threshold", ["strict", "balanced", "permissive"], "balanced")
    yield {"check": "secrets", "assignments": threshold == "strict"}
    if patterns := config.strings("custom_regex", []):
        yield {"check": "regex", "patterns": patterns}


def _urls(config: Settings) -> Iterator[Table]:
    yield {
        "check": "urls",
        "allow": config.strings("url_allow_list", []),
        "schemes": config.strings("allowed_schemes", ["https"]),
        "userinfo": not config.get("block_userinfo", bool, True),
        "subdomains": config.get("allow_subdomains", bool, False),
    }


def _judge(prompt: str, detailed: bool = False) -> Callable[[Settings], Iterator[Table]]:
    def translate(config: Settings) -> Iterator[Table]:
        config.get("max_turns", int, 0)
        config.get("include_reasoning", bool, False)
        details = {"instructions": config.get("system_prompt_details", str)} if detailed else {}
        yield {
            "check": "judge",
            "prompt": prompt,
            "model": config.get("model", str),
            "threshold": config.number("confidence_threshold", 0.7, 0, 1),
            **details,
        }

    return translate


_TRANSLATIONS: dict[str, Callable[[Settings], Iterator[Table]]] = {
    "Keyword Filter": _keywords,
    "Competitors": _keywords,
    "Moderation": _moderation,
    "Contains PII": _pii,
    "Secret Keys": _secrets,
    "URL Filter": _urls,
    "Jailbreak": _judge("jailbreak"),
    "Prompt Injection Detection": _judge("jailbreak"),
    "NSFW Text": _judge("unsafe"),
    "Off Topic Prompts": _judge("off_topic", detailed=True),
    "Custom Prompt Check": _judge("custom", detailed=True),
}
