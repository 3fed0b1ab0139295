"""What real providers sent, cut at random bytes, arrives whole and is billed to the token."""

from collections import Counter
from decimal import Decimal

import pytest

from tests.grammar import fold
from tests.harness import PRICE, cost, model, provider
from tests.recordings import each_recording
from tests.upstream import Wire

KINDS = {"xai": "grok", "groq": "compatible", "openrouter": "compatible"}
ADVISOR = "claude-opus-4-8"
METERS = ("input", "cache_read", "cache_write", "output")
SEARCH_FEE = Decimal("0.01")
FEES = {"tools": {"web_search": str(1000 * SEARCH_FEE)}}


def tokens(api, usage):
    """The four meters, by each provider's documented arithmetic."""
    if api == "messages":
        names = ("input", "cache_read_input", "cache_creation_input", "output")
        total = Counter()
        # Totals leave out compaction and advisor turns; `iterations` lists every turn.
        for turn in usage.get("iterations") or [usage]:
            total.update(
                {m: turn.get(f"{n}_tokens", 0) for m, n in zip(METERS, names, strict=True)}
            )
        return dict(total)
    word = "prompt" if api == "chat" else "input"
    prompt = usage[f"{word}_tokens"]
    cached = (usage.get(f"{word}_tokens_details") or {}).get("cached_tokens", 0)
    # Only the total includes reasoning for every provider.
    output = usage["total_tokens"] - prompt
    return {"input": prompt - cached, "cache_read": cached, "cache_write": 0, "output": output}


def searches(api, sent):
    if api == "messages":
        return (sent.usage.get("server_tool_use") or {}).get("web_search_requests", 0)
    items = sent.final["output"] if sent.final else ()
    return sum(item["type"] == "web_search_call" for item in items)


@each_recording
@pytest.mark.parametrize("config", ["none", "default"])
async def test_a_recording_arrives_whole_and_is_billed_exactly(start, upstream, api, path, config):
    vendor = path.stem.split("-")[0]
    priced = model("p", price=PRICE | FEES)
    tables = {
        "providers": {"p": provider(KINDS.get(vendor, vendor), apis=[api])},
        "models": {"m": priced, ADVISOR: priced | model("p", upstream_model=ADVISOR)},
    }
    guard = await start(tables, guardrails=config)
    wire = path.read_bytes()
    sent = fold(api, wire, from_provider=True)
    upstream.always(Wire(wire), split=path.stem + config)
    got = await guard.ask(api)
    record = await guard.record(got)

    assert got.stop == sent.stop
    if sent.error:
        assert sent.reasoning.startswith(got.reasoning)
        assert record["usage"] is None or sent.usage
        return
    for field in ("text", "reasoning", "refusal", "signatures", "citations"):
        assert getattr(got, field) == getattr(sent, field)
    if sent.stop != "length":
        assert [(call.id, call) for call in got.tools] == [(call.id, call) for call in sent.tools]
    expected = tokens(api, sent.usage)
    charge = cost(**expected) + SEARCH_FEE * searches(api, sent)
    assert (record["state"], Decimal(record["cost"])) == ("settled", charge)
    assert await guard.balance() == 10 - charge
    billed = Counter()
    for meter, count in record["usage"].items():
        billed[meter.partition("@")[0]] += count
    assert {meter: billed[meter] for meter in METERS} == expected
