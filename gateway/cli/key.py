"""`guard key`."""

from collections.abc import Callable
from typing import Any

import click

from gateway.admin import values
from gateway.admin.office import Office
from gateway.admin.values import Json
from gateway.cli.options import Value, every_page, with_office
from gateway.cli.output import dollars, json_option, print_json, print_table, remark, say

_COMMA_LIST = values.Kind({}, lambda text: frozenset(filter(None, map(str.strip, text.split(",")))))
_LIMITS = ("budget", "models", "prompt", "rpm", "tpm", "concurrency", "expires")
_TERMS = [
    click.option("--name", help="A label, for lists."),
    click.option(
        "--budget",
        type=Value("budget", values.BUDGET),
        metavar="USD[/day|/month]",
        help="The most that it may spend.",
    ),
    click.option("--models", type=Value("a,b", _COMMA_LIST), help="The only models it may call."),
    click.option("--guardrails", metavar="ID", help="The config that always applies."),
    click.option("--prompt", metavar="ID", help="A server prompt from the config file."),
    click.option("--rpm", type=int, metavar="N", help="Requests a minute."),
    click.option("--tpm", type=int, metavar="N", help="Tokens a minute."),
    click.option("--concurrency", type=int, metavar="N", help="Requests at once."),
    click.option(
        "--expires",
        type=Value("date", values.MOMENT),
        help="When it stops working. A date alone means its start, in UTC.",
    ),
]


def _with_terms(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_TERMS):
        command = option(command)
    return command


@click.group()
def key() -> None:
    """Tenants' API keys."""


@key.command()
@click.option("--tenant", required=True, metavar="NAME", help="Whose balance it spends.")
@_with_terms
@json_option
@with_office
async def create(office: Office, tenant: str, as_json: bool, **terms: Any) -> None:
    """Create a key, and print it alone. It cannot be shown again."""
    made = await office.create_key(tenant, **_given(terms))
    for model in sorted(office.config.unavailable.keys() & set(made["models"] or ())):
        remark(f"Warning: {model} is not served here. {office.config.unavailable[model]}")
    if as_json:
        print_json(made)
    else:
        say(made["secret"])


@key.command()
@click.argument("key_or_id")
@_with_terms
@click.option("--clear", multiple=True, type=click.Choice(_LIMITS), help="Remove this setting.")
@json_option
@with_office
async def update(
    office: Office, key_or_id: str, clear: tuple[str, ...], as_json: bool, **terms: Any
) -> None:
    """Change a key's terms. What it has spent still counts."""
    changed = await office.update_key(key_or_id, **dict.fromkeys(clear) | _given(terms))
    _report("Changed", changed, as_json)


@key.command()
@click.argument("key_or_id")
@json_option
@with_office
async def revoke(office: Office, key_or_id: str, as_json: bool) -> None:
    """Revoke a key, for good."""
    _report("Revoked", await office.revoke_key(key_or_id), as_json)


@key.command("list")
@click.option("--tenant", metavar="NAME", help="Only this tenant's.")
@json_option
@with_office
async def list_keys(office: Office, tenant: str | None, as_json: bool) -> None:
    """List the keys."""
    keys = await every_page(office.keys, tenant=tenant)
    if as_json:
        print_json(keys)
        return
    rows = (
        [k["id"], k["tenant"], k["name"], k["hint"], k["state"], dollars(k["spent"]), _terms(k)]
        for k in keys
    )
    headings = "Id", "Tenant", "Name", "Key", "State", "Spent", "Terms"
    print_table(headings, rows, "No keys. Run: guard key create --tenant NAME")


def _given(terms: Json) -> Json:
    return {name: value for name, value in terms.items() if value is not None}


def _terms(shown: Json) -> str:
    shown = shown | {
        "models": ", ".join(shown["models"] or ()),
        "expires": (shown["expires"] or "").removesuffix("T00:00:00.000Z"),
    }
    return "; ".join(f"{name} {shown[name]}" for name in ("guardrails", *_LIMITS) if shown[name])


def _report(verb: str, shown: Json, as_json: bool) -> None:
    if as_json:
        print_json(shown)
    else:
        say(f"{verb} {shown['id']} ({shown['hint']}) of tenant {shown['tenant']}.")
