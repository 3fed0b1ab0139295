"""Why the ledger says no. Each message is fit to show to whoever asked."""

from policies.limits import Limits
from policies.money import format_usd


class LedgerError(Exception):
    pass


class LedgerUnavailable(LedgerError):
    """The store cannot be used now. `detail` is for the operator alone."""

    retry_after = 1

    def __init__(self, detail: str) -> None:
        super().__init__("The ledger is unavailable. Try again shortly.")
        self.detail = detail


class NotFound(LedgerError):
    pass


class Conflict(LedgerError):
    pass


class InsufficientFunds(LedgerError):
    def __init__(self, needed: int, left: int, *, of_budget: bool) -> None:
        source, remedy = (
            ("the key's budget", "a larger budget") if of_budget else ("the balance", "more credit")
        )
        super().__init__(
            f"This request needs ${format_usd(needed)} and {source} has "
            f"${format_usd(max(left, 0))} left. Ask the operator for {remedy}."
        )
        self.needed = needed
        self.left = left


class FundsHeld(LedgerError):
    retry_after = 1

    def __init__(self) -> None:
        super().__init__("The remaining funds are held by requests in progress. Try again shortly.")


class RateLimited(LedgerError):
    def __init__(self, limit: str, retry_after: int, limits: Limits | None) -> None:
        super().__init__(f"This key is limited to {limit}. Try again in {retry_after} s.")
        self.retry_after = retry_after
        self.limits = limits
