"""`guard usage`."""

from typing import Any

import click

from gateway.admin import values
from gateway.admin.office import GROUPS, Office
from gateway.admin.values import Json
from gateway.cli.options import Value, every_page, with_office
from gateway.cli.output import dollars, json_option, print_csv, print_json, print_table

_DATE = Value("date", values.MOMENT)
_COUNTS = {
    "Requests": "requests",
    "Blocked": "blocked",
    "Input": "input",
    "Cache read": "cache_read",
    "Cache write": "cache_write",
    "Output": "output",
}
_CSV_NUMBERS = (
    *("requests", "blocked", "cancelled", "failed", "refused"),
    *("input", "cache_read", "cache_write", "output", "cost", "unbilled"),
)


@click.command()
@click.option("--tenant", metavar="NAME", help="Only this tenant's.")
@click.option("--key", metavar="ID", help="Only this key's.")
@click.option("--model", metavar="NAME", help="Only this model's.")
@click.option("--since", type=_DATE, help="From the start of this day or hour, in UTC.")
@click.option("--until", type=_DATE, help="Up to the start of this day or hour, in UTC.")
@click.option("--by", type=click.Choice(GROUPS), default="model", show_default=True)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
@with_office
async def usage(office: Office, by: str, as_csv: bool, as_json: bool, **scope: Any) -> None:
    """Show requests, tokens and spend."""
    if as_csv and as_json:
        raise click.UsageError("Choose --csv or --json, not both.")
    rows = await every_page(office.usage, by=by, **scope)
    if as_json:
        print_json(rows)
    elif as_csv:
        print_csv([by], _CSV_NUMBERS, rows)
    else:
        if len(rows) > 1:
            rows.append({by: "Total", **await office.totals(**scope)})
        headings = [by.title(), *_COUNTS, "Cost"]
        print_table(headings, (_cells(row, by) for row in rows), "No usage.")


def _cells(row: Json, by: str) -> list[object]:
    return [row[by], *(row[name] for name in _COUNTS.values()), dollars(row["cost"])]
