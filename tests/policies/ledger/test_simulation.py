"""Three servers on one store, under a seeded storm of faults, beside an independent auditor.

GUARD_SIMULATION_OPERATIONS=100000 is the full run. GUARD_SIMULATION_SEED picks another storm.
"""

import asyncio
import os
from collections import Counter
from contextlib import suppress
from fractions import Fraction
from random import Random

import pytest

from policies.ledger import Budget, Hold, LedgerUnavailable, Quote, new_request_id
from policies.money import DOLLAR
from policies.pricing import parse_price
from tests.policies.ledger.auditor import Auditor, Terms
from tests.policies.ledger.bank import CANCELLED, OK, Faults

OPERATIONS = int(os.environ.get("GUARD_SIMULATION_OPERATIONS", 4000))
SEED = int(os.environ.get("GUARD_SIMULATION_SEED", 1))
PRICE = parse_price({"input": "0.0375", "output": "75.123456"})
TENANTS = "a", "b", "c"
TERMS = [
    {},
    {"budget": Fraction(2), "period": "day"},
    {"budget": Fraction(9), "period": "month", "concurrency": 3},
    {"rpm": 6, "tpm": 20_000},
]


class Server:
    def __init__(self, ledger):
        self.ledger = ledger
        self.faults = Faults(ledger)
        self.holds = []


class Simulation:
    def __init__(self, bank):
        self.bank = bank
        self.random = Random(SEED)
        self.auditor = Auditor(bank.now // 10**6)
        self.seen = Counter()
        self.operations = 0
        self.servers = []
        self.keys = []

    async def start(self):
        self.servers = [Server(await self.bank.open()) for _ in range(3)]
        for tenant in TENANTS:
            for terms in (Terms(tenant, **settings) for settings in TERMS):
                budget = terms.budget and Budget.parse(f"{terms.budget}/{terms.period}")
                limits = {name: getattr(terms, name) for name in ("rpm", "tpm", "concurrency")}
                self.keys.append(await self.bank.key("0", tenant, budget=budget, **limits))
                self.auditor.keys[self.keys[-1].id] = terms

    async def step(self):
        weights = {
            self.reserve: 30,
            self.end: 25,
            self.credit: 8,
            self.wait: 10,
            self.sweep: 8,
            self.interrupt_reservations: 4,
            self.end_with_the_answer_lost: 3,
            self.end_during_an_outage: 3,
            self.crash: 1.5,
            self.compare_accounts: 3,
        }
        [action] = self.random.choices(list(weights), weights.values())
        self.seen[action.__name__] += 1
        await action(self.random.choice(self.servers))

    def reservations(self, server):
        """Yields each running reservation, and what the auditor expects of it."""
        for _ in range(self.random.randint(1, 20)):
            key, tokens = self.random.choice(self.keys), self.random.randint(1, 9000)
            cap = self.random.choice([1, 200, 1024, 4096, 131_072])
            quote = Quote(new_request_id(), "m", "chat", [PRICE], tokens, cap)
            self.operations += 1
            task = asyncio.create_task(server.ledger.reserve(key, quote))
            yield task, key, cap, self.auditor.reserve(quote.id, key.id, tokens, cap)

    async def reserve(self, server):
        started = list(self.reservations(server))
        results = await asyncio.gather(*(each[0] for each in started), return_exceptions=True)
        for result, (_, key, cap, expected) in zip(results, started, strict=True):
            self.seen[type(result).__name__] += 1
            if not isinstance(result, Hold):
                assert type(result).__name__ == expected
                continue
            assert (Fraction(result.amount, DOLLAR), result.lowered_cap or cap) == expected
            assert result.past_allowance == self.auditor.past_allowance(key.tenant)
            self.seen.update(lowered=bool(result.lowered_cap), past=result.past_allowance)
            server.holds.append(result)

    async def interrupt_reservations(self, server):
        async def cancel():
            for task in tasks:
                task.cancel()

        before = set(self.auditor.holds)
        tasks = [each[0] for each in self.reservations(server)]
        if self.random.random() < 0.5:
            server.faults.before_next_commit = cancel
        else:
            server.faults.lose_next_answer = True
        for result in await asyncio.gather(*tasks, return_exceptions=True):
            assert isinstance(result, asyncio.CancelledError | LedgerUnavailable)
        for request_id in self.auditor.holds.keys() - before:
            self.auditor.release(request_id)
        await self.bank.recovery(server.ledger)

    async def end_some(self, server, releases=True):
        self.random.shuffle(server.holds)
        settlements = []
        for _ in range(self.random.randint(0, len(server.holds))):
            hold = server.holds.pop()
            self.seen["late"] += hold.id not in self.auditor.holds
            released = releases and self.random.random() < 0.3
            if released:
                estimate = self.random.choice([0, 1, 40])
                hold.release(CANCELLED, estimate * DOLLAR // 100)
                self.auditor.release(hold.id, Fraction(estimate, 100))
            for _ in range(self.random.choice([0, 0, 0, 1] if released else [1, 1, 1, 2])):
                used = self.random.randint(0, 9000), self.random.choice([0, 7, 333, 1500])
                meters = {"input": used[0], "output": used[1]}
                settlements.append(hold.settle(PRICE.cost(meters), meters, OK))
                self.auditor.settle(hold.id, *used)
            self.operations += released
        self.operations += len(settlements)
        await asyncio.gather(*settlements)

    async def end(self, _):
        await asyncio.gather(*(self.end_some(server) for server in self.servers))
        for server in self.servers:
            await server.ledger.flush()

    async def end_with_the_answer_lost(self, server):
        server.faults.lose_next_answer = True
        await self.end_some(server)
        await self.bank.recovery(server.ledger)
        server.faults.lose_next_answer = False

    async def end_during_an_outage(self, server):
        server.faults.down = True
        await self.end_some(server)
        server.faults.down = False
        await self.bank.recovery(server.ledger)

    async def crash(self, server):
        server.faults.down = True
        await self.end_some(server, releases=False)
        await self.bank.crash(server.ledger)
        self.servers[self.servers.index(server)] = Server(await self.bank.open())
        self.operations += 1

    async def credit(self, server):
        tenant = self.random.choice(TENANTS)
        receipt = self.seen["credit"] - self.random.choice([0, 0, 1, 2])
        amount = 1 + receipt % 3
        server.faults.lose_next_answer = self.random.random() < 0.2
        with suppress(LedgerUnavailable):
            await server.ledger.accounts.credit(tenant, amount * DOLLAR, str(receipt))
        self.auditor.credit(tenant, amount, receipt)
        self.operations += 1

    async def wait(self, _):
        seconds = self.random.choice([1, 1, 5, 5, 11, 30, 61, 40_000, 400_000])
        self.bank.advance(seconds)
        self.auditor.now += seconds

    async def sweep(self, server):
        await server.ledger.sweep()
        self.seen["expired"] += self.auditor.sweep({hold.id for hold in server.holds})
        self.operations += 1

    async def compare_accounts(self, server):
        for tenant in (await server.ledger.accounts.tenants()).items:
            assert Fraction(tenant.balance, DOLLAR) == self.auditor.balance(tenant.name)
            assert Fraction(tenant.held, DOLLAR) == self.auditor.held(tenant.name)

    async def compare_every_request(self):
        reports, found, after = self.servers[0].ledger.reports, {}, None
        while not found or after:
            page = await reports.requests(limit=1000, after=after)
            found |= {r["id"]: (r["state"], Fraction(r["cost"] or 0)) for r in page.items}
            after = page.next
        assert found == {name: (r.state, r.cost) for name, r in self.auditor.requests.items()}
        totals = await reports.totals()
        assert Fraction(totals["cost"]) == sum(cost for _, cost in found.values())
        assert totals["requests"] == len(found) - len(self.auditor.holds)


@pytest.mark.timeout(120 + OPERATIONS // 50)
async def test_the_ledger_agrees_with_an_independent_auditor(bank):
    simulation = Simulation(bank)
    await simulation.start()
    while simulation.operations < OPERATIONS:
        await simulation.step()
    await simulation.compare_accounts(simulation.servers[0])
    await simulation.compare_every_request()
    print(dict(simulation.seen))
    cases = "InsufficientFunds FundsHeld RateLimited lowered past late expired crash"
    assert [case for case in cases.split() if not simulation.seen[case]] == []
