"""A process that spends as fast as it can, and prints what became of each request.

Arguments: database, spool folder, key, number of requests. Each costs $0.007.
SIGUSR1 makes its disk full, and SIGUSR2 gives the room back.
"""

import asyncio
import os
import resource
import signal
import sys
from pathlib import Path

import structlog

from policies.ledger import Ledger, LedgerError, LedgerUnavailable
from tests.policies.ledger.bank import quote, settle

# Writes past this offset fail: soon in the database's log, but not in a spool's first records.
FULL_AT = 16_384


def say(*words):
    os.write(1, " ".join(words).encode() + b"\n")


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


async def serve(ledger, key, turns):
    for _ in turns:
        try:
            hold = await ledger.reserve(key, quote())
        except LedgerError as refusal:
            say(type(refusal).__name__)
            await asyncio.sleep(0.02 if isinstance(refusal, LedgerUnavailable) else 0)
            continue
        await asyncio.sleep(int(hold.id[-1], 16) / 2000)
        await settle(hold, 7)
        say("settled" if ledger.healthy else "spooled", hold.id)


async def main(url, spool, secret, requests):
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGUSR1, limit_files, FULL_AT)
    loop.add_signal_handler(signal.SIGUSR2, limit_files, resource.RLIM_INFINITY)
    ledger = await Ledger.open(url, Path(spool))
    key, turns = await ledger.authenticate(secret), iter(range(int(requests)))
    say("ready")
    await loop.run_in_executor(None, sys.stdin.readline)
    await asyncio.gather(*(serve(ledger, key, turns) for _ in range(24)))
    await ledger.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
