"""Money is an integer of picodollars inside, and a decimal string of US dollars outside.

A price per million tokens with up to six decimals is then a whole number per token.
"""

import re

DECIMALS = 12
DOLLAR: int = 10**DECIMALS

_AMOUNT = re.compile(r"(-?)\$?(?=\.?[0-9])([0-9]{0,15})(?:\.([0-9]*))?")


def parse_usd(text: str) -> int:
    match = _AMOUNT.fullmatch(text.strip())
    if not match:
        raise ValueError(
            f"{text[:40]!r} is not an amount of US dollars: write it like 12.50, "
            "with no separators and at most 15 digits before the point"
        )
    sign, whole, fraction = match.groups("")
    fraction = fraction.rstrip("0")
    if len(fraction) > DECIMALS:
        raise ValueError(f"{text[:40]!r} has more than {DECIMALS} decimals")
    return int(sign + whole + fraction.ljust(DECIMALS, "0"))


def format_usd(amount: int) -> str:
    whole, fraction = divmod(abs(amount), DOLLAR)
    sign = "-" if amount < 0 else ""
    return f"{sign}{whole}.{fraction:012}".rstrip("0").rstrip(".")
