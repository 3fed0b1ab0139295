"""The store for one machine.

Transactions run on the event loop: in a thread, every row would have to win the GIL back from
it. They only touch the page cache. Whatever waits for the disk (syncs, checkpoints, reports)
runs in a thread, and a taken write lock is polled, so a hold never waits for a sync.
"""

from policies.ledger.sqlite.store import SqliteStore

__all__ = ["SqliteStore"]
