"""The OpenAPI document, made from the table that makes the routes."""

import re
from collections.abc import Collection, Mapping

from gateway import __version__
from gateway.admin import events
from gateway.admin.operations import OPERATIONS, ROOT, Operation
from gateway.admin.schemas import SCHEMAS, ref
from gateway.admin.values import TEXT, Json, Kind


def document() -> Json:
    paths: Json = {}
    for operation in OPERATIONS:
        paths.setdefault(ROOT + operation.path, {})[operation.method.lower()] = _describe(operation)
    paths[ROOT + "/events"] = {
        "get": {
            "operationId": "events",
            "summary": "Follow requests as they end: a `ready` event, then `request` events",
            "parameters": _parameters("query", events.FIELDS)
            + _parameters("header", {"Last-Event-ID": TEXT}),
            "responses": _responses(200, TEXT.schema, "text/event-stream"),
        }
    }
    paths[ROOT + "/openapi.json"] = {
        "get": {
            "operationId": "openapi",
            "summary": "This document",
            "responses": _responses(200, {"type": "object"}),
        }
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Guard admin API", "version": __version__},
        "security": [{"adminToken": []}],
        "paths": paths,
        "components": {
            "schemas": SCHEMAS,
            "securitySchemes": {"adminToken": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation) -> Json:
    in_path = dict.fromkeys(re.findall(r"\{(\w+)}", operation.path), TEXT)
    described: Json = {
        "operationId": operation.run.__name__,
        "summary": operation.summary,
        "parameters": _parameters("path", in_path, in_path),
        "responses": _responses(operation.status, ref(operation.reply)),
    }
    if operation.method == "GET":
        described["parameters"] += _parameters("query", operation.fields, operation.required)
    elif operation.fields:
        schema = {
            "type": "object",
            "properties": {name: kind.schema for name, kind in operation.fields.items()},
            "required": list(operation.required),
            "additionalProperties": False,
        }
        content = {"application/json": {"schema": schema}}
        described["requestBody"] = {"required": True, "content": content}
    return described


def _parameters(
    place: str, kinds: Mapping[str, Kind], required: Collection[str] = ()
) -> list[Json]:
    return [
        {"name": name, "in": place, "required": name in required, "schema": kind.schema}
        for name, kind in kinds.items()
    ]


def _responses(status: int, schema: Json, media_type: str = "application/json") -> Json:
    return {
        str(status): {"description": "Success", "content": {media_type: {"schema": schema}}},
        "default": {
            "description": "A refusal",
            "content": {"application/json": {"schema": ref("Error")}},
        },
    }
