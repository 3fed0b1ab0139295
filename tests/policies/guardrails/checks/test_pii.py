"""Personal data is found at its exact place, and look-alikes in code are not."""

import pytest

from tests.policies.guardrails import quality, samples
from tests.policies.guardrails.support import found


@pytest.mark.parametrize(
    ("label", "text", "value"),
    [
        ("email", "Write to <{}>.", "ann.o'hara+news@mail.example.co.uk"),
        ("email", "请联系{}。", "josé@correo.es"),
        ("email", "line\\n{}", "ann@mail.test"),
        ("card", "Pay with {}.", "4111111111111111"),
        ("card", "{} 123 12/30", "5500 0055 5555 5559"),
        ("card", "2024 {}", "4111-1111-1111-1111"),
        ("card", "amex {}", "3782 822463 10005"),
        ("card", "my card is {}", "630427373398"),
        ("iban", "To {} TODAY", "BE68 5390 0754 7034"),
        ("iban", "to {}.", "gb82west12345698765432"),
        ("ssn", "It is {}.", "460-89-9847"),
        ("ssn", "SSN: {}", "460899847"),
        ("ip", "from {}:443", "203.0.113.9"),
        ("ip", "from [{}]", "2001:db8::8a2e:370:7334"),
        ("phone", "Try {}.", "(415) 555-2671"),
        ("phone", "Try {} today", "+1-415-555-2671 x12"),
        ("phone", "Try {} 24 hours a day", "+44 20 7946 0958"),
        ("phone", "Flat 12 {}", "415-555-2671"),
        ("phone", "Try ({})", "020 7946 0958"),
        ("phone", "call me on {}", "555 2671"),
        ("phone", '"phone_number": "{}"', "4155552671"),
    ],
)
async def test_each_entity_is_found(label, text, value):
    assert await found(text.format(value), "pii") == [(label, value)]


@pytest.mark.parametrize(
    "text",
    [
        "git@github.com:org/repo.git, icon@2x.png, react@18.2.0, <noreply@mail.test>",
        "+@pytest.mark.slow \\n@pytest.fixture postgres://user:pw@db.internal",
        "4111111111111112, 0.4111111111111111, 1700000000000004, a4111111111111111",
        "GB82WEST12345698765433 000-12-3456 123456789",
        "127.0.0.1 0.0.0.0 255.255.255.0 10.0.0.0/8 1.2.3.4.5 v1.2.3.4 version 1.2.3.4",
        "12:30:45 std::vector 00:1a:2b:3c:4d:5e",
        "2024-01-15 10:30:00, 15.01.2024, 3.14159265, 2147483647, x = +1000000, 1990-2020",
        "call(1234567) 550e8400-e29b-41d4-a716-446655440000 ISBN 978-0-306-40615-7",
        "Deploy to S3 and EKS in us-east-1.",
    ],
)
async def test_look_alikes_pass(text):
    assert await found(text, "pii") == []


async def test_entities_are_switchable():
    text = "ann@mail.test 460-89-9847"
    assert await found(text, "pii", entities=["ssn"]) == [("ssn", "460-89-9847")]


@samples.needed
def test_quality_on_held_out_rows():
    scores = quality.pii_scores(held_out=True)
    assert scores["card"].recall >= 0.9
    assert scores["phone"].recall >= 0.75
    assert all(score.precision >= 0.85 for score in scores.values())
