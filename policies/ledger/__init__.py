"""Tenants, keys and money. docs/billing.md explains the rules and the design."""

from policies.ledger.clock import new_request_id
from policies.ledger.errors import (
    Conflict,
    FundsHeld,
    InsufficientFunds,
    LedgerError,
    LedgerUnavailable,
    NotFound,
    RateLimited,
)
from policies.ledger.hold import Hold
from policies.ledger.ledger import Ledger
from policies.ledger.records import (
    Budget,
    Key,
    KeyTerms,
    Owned,
    Page,
    Period,
    Quote,
    Report,
    Tenant,
)
from policies.ledger.reports import Scope
from policies.ledger.verify import Verification
from policies.limits import Limits, Quota

__all__ = [
    "Budget",
    "Conflict",
    "FundsHeld",
    "Hold",
    "InsufficientFunds",
    "Key",
    "KeyTerms",
    "Ledger",
    "LedgerError",
    "LedgerUnavailable",
    "Limits",
    "NotFound",
    "Owned",
    "Page",
    "Period",
    "Quota",
    "Quote",
    "RateLimited",
    "Report",
    "Scope",
    "Tenant",
    "Verification",
    "new_request_id",
]
