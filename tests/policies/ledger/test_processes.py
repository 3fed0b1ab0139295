"""Real processes on one store. GUARD_KILLS=20 is the full run."""

import asyncio
import os
import signal
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from policies.ledger import KeyTerms
from policies.ledger.clock import wall_clock
from policies.money import parse_usd
from tests.policies.ledger.bank import funds

KILLS = int(os.environ.get("GUARD_KILLS", 2))
COST = parse_usd("0.007")


class Worker:
    def __init__(self, process):
        self.process = process
        self.results = Counter()
        self.acknowledged = set()

    async def read_until(self, result=None, count=1):
        """With no result, until the process ends."""
        goal = self.results[result] + count
        while self.results[result] < goal and (line := await self.process.stdout.readline()):
            name, *request_id = line.decode().split()
            self.results[name] += 1
            self.acknowledged.update(request_id)
        assert result is None or self.results[result] == goal

    def go(self):
        self.process.stdin.write(b"\n")

    async def kill(self):
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.read_until()
        await self.process.wait()


@pytest.fixture
async def launch(bank):
    async def launch(secret, requests=10**9):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tests.policies.ledger.worker"),
            *(bank.url, bank.spool, secret, str(requests)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            cwd=Path(__file__).parents[3],
        )
        workers.append(worker := Worker(process))
        await worker.read_until("ready")
        return worker

    workers = []
    bank.now = wall_clock()
    yield launch
    for worker in workers:
        await worker.kill()


async def new_key(ledger, credit="1000000", **terms):
    await ledger.accounts.create_tenant("acme", parse_usd(credit))
    return (await ledger.accounts.create_key("acme", KeyTerms(**terms)))[0]


async def assert_debited_once(bank, ledger, acknowledged):
    bank.now = wall_clock()
    bank.advance(45)
    await ledger.sweep()
    settled, after = [], None
    while not settled or after:
        page = await ledger.reports.requests(limit=1000, after=after, state="settled")
        settled, after = settled + [request["id"] for request in page.items], page.next
    assert acknowledged <= set(settled)
    tenant = await ledger.accounts.tenant("acme")
    assert (tenant.spent, tenant.held) == (len(settled) * COST, 0)


@pytest.mark.parametrize(("credit", "terms"), [("0.45", {}), ("1000", {"rpm": 51})])
async def test_processes_share_a_balance_and_a_limit_exactly(ledger, launch, credit, terms):
    secret = await new_key(ledger, credit, **terms)
    workers = await asyncio.gather(launch(secret, 500), launch(secret, 500))
    for worker in workers:
        worker.go()
    await asyncio.gather(*(worker.read_until() for worker in workers))
    results = workers[0].results + workers[1].results
    assert results.total() - results["ready"] == 1000
    assert results["settled"] == 51 if terms else 4 <= results["settled"] <= 51
    balance, held = await funds(ledger)
    assert (parse_usd(balance), held) == (parse_usd(credit) - results["settled"] * COST, "0")


@pytest.mark.timeout(120 + 10 * KILLS)
async def test_what_was_acknowledged_before_a_kill_is_debited_once(bank, ledger, launch):
    secret, acknowledged = await new_key(ledger), set()
    for turn in range(KILLS):
        worker = await launch(secret)
        worker.go()
        await worker.read_until("settled", 60 + 7 * turn)
        await asyncio.sleep(turn % 5 / 1000)
        await worker.kill()
        acknowledged |= worker.acknowledged
    await assert_debited_once(bank, ledger, acknowledged)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_a_full_disk_is_survived_with_or_without_a_kill(bank, ledger, launch):
    worker = await launch(await new_key(ledger))
    worker.go()
    for _ in range(2):
        worker.process.send_signal(signal.SIGUSR2)
        await worker.read_until("settled", 200)
        worker.process.send_signal(signal.SIGUSR1)
        await worker.read_until("LedgerUnavailable", 100)
    await worker.kill()
    assert worker.results["spooled"]
    await assert_debited_once(bank, ledger, worker.acknowledged)
