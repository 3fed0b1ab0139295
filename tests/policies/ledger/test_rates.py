import asyncio

import pytest

from policies.ledger import InsufficientFunds, Quota, RateLimited, Report
from tests.policies.ledger.bank import CANCELLED, funds, quote, settle


@pytest.mark.parametrize("terms", [{"rpm": 7}, {"tpm": 799}, {"concurrency": 7}])
async def test_a_limit_is_exact_across_servers(bank, ledger, terms):
    key, other = await bank.key(**terms), await bank.open()
    results = await asyncio.gather(
        *(server.reserve(key, quote()) for server in [ledger, other] * 20), return_exceptions=True
    )
    assert sum(isinstance(result, RateLimited) for result in results) == 33
    assert await funds(ledger) == ("10", "0.7")


async def test_a_refusal_says_when_to_come_back(bank, ledger):
    key = await bank.key(rpm=2)
    assert (await ledger.admit(key)).requests == Quota(2, 1, 60)
    bank.advance(20)
    assert (await ledger.reserve(key, quote())).limits.requests == Quota(2, 0, 60)
    with pytest.raises(RateLimited, match="2 requests a minute") as refusal:
        await ledger.admit(key)
    assert (refusal.value.retry_after, refusal.value.limits.requests.remaining) == (40, 0)
    bank.advance(40)
    assert (await ledger.admit(key)).requests.remaining == 0


async def test_a_refused_request_uses_up_no_limit(bank, ledger):
    key = await bank.key("0.1", rpm=1)
    with pytest.raises(InsufficientFunds):
        await ledger.reserve(key, quote(0, 500))
    assert (await ledger.reserve(key, quote())).limits.requests.remaining == 0


async def test_tokens_are_assumed_at_the_start_and_corrected_at_the_end(bank, ledger):
    async def remaining():
        await ledger.flush()
        return (await ledger.admit(key)).tokens.remaining

    key = await bank.key("1000", rpm=100, tpm=10_000)
    holds = [await ledger.reserve(key, quote(976, 100_000)) for _ in range(3)]
    assert await remaining() == 4000
    await settle(holds[0], 50)
    assert await remaining() == 5950
    holds[1].release(Report("failed", 502), 0)
    assert await remaining() == 7950
    holds[2].release(CANCELLED, 1)
    assert await remaining() == 7950


async def test_a_request_larger_than_the_token_limit_runs_alone(bank, ledger):
    key = await bank.key(tpm=1000)
    await ledger.reserve(key, quote(5000))
    with pytest.raises(RateLimited, match="1000 tokens a minute"):
        await ledger.reserve(key, quote(1, 1))


async def test_an_ending_frees_its_place(bank, ledger):
    key = await bank.key(concurrency=1)
    for _ in range(3):
        (await ledger.reserve(key, quote())).release(CANCELLED, 0)
    assert await funds(ledger) == ("10", "0")
