"""`guard tenant`."""

import click

from gateway.admin import values
from gateway.admin.office import Office
from gateway.cli.options import Value, every_page, with_office
from gateway.cli.output import dollars, json_option, print_json, print_table, say

_USD = Value("usd", values.USD)
_AMOUNTS = {
    "Balance": "balance",
    "Held": "held",
    "Spent": "spent",
    "Today": "spent_today",
    "Unbilled today": "unbilled_today",
}


@click.group()
def tenant() -> None:
    """Tenants and their balances."""


@tenant.command()
@click.argument("name")
@click.option("--credit", type=_USD, default="0", help="The opening balance.")
@json_option
@with_office
async def create(office: Office, name: str, credit: int, as_json: bool) -> None:
    """Create a tenant."""
    _show(await office.create_tenant(name, credit), as_json)


# So that a negative amount is not taken for an option.
@tenant.command(context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("amount", metavar="USD", type=_USD)
@click.option("--idempotency-key", help="A credit repeated with the same key is booked once.")
@json_option
@with_office
async def credit(
    office: Office, name: str, amount: int, idempotency_key: str | None, as_json: bool
) -> None:
    """Add to a balance. A negative amount takes back."""
    _show(await office.credit(name, amount, idempotency_key), as_json)


@tenant.command()
@click.argument("name")
@click.option(
    "--unbilled-allowance",
    type=_USD,
    required=True,
    help="What a day's abandoned replies may cost before they are read to the end and billed.",
)
@json_option
@with_office
async def update(office: Office, name: str, unbilled_allowance: int, as_json: bool) -> None:
    """Change a tenant's settings."""
    changed = await office.update_tenant(name, unbilled_allowance)
    if as_json:
        print_json(changed)
    else:
        say(f"Tenant {name} has an allowance of {dollars(changed['unbilled_allowance'])} a day.")


@tenant.command("list")
@json_option
@with_office
async def list_tenants(office: Office, as_json: bool) -> None:
    """List the tenants."""
    tenants = await every_page(office.tenants)
    if as_json:
        print_json(tenants)
        return
    rows = ([one["name"], *(dollars(one[name]) for name in _AMOUNTS.values())] for one in tenants)
    print_table(["Tenant", *_AMOUNTS], rows, "No tenants. Run: guard tenant create NAME")


def _show(account: values.Json, as_json: bool) -> None:
    if as_json:
        print_json(account)
    else:
        say(f"Tenant {account['name']} has {dollars(account['balance'])}.")
