"""Real-looking credentials are found whole, and stand-ins pass."""

import json
import textwrap

import pytest

from tests.policies.guardrails import corpora, quality
from tests.policies.guardrails.support import ALNUM, HEX, SECRET, cut, found, inspect, noise, stream

URL_SAFE = ALNUM + "-_"
TOKENS = {
    "anthropic_key": ("sk-ant-api03-", 95, URL_SAFE),
    "openai_key": ("sk-proj-", 156, URL_SAFE),
    "api_key": ("sk-", 32, HEX),
    "guard_key": ("gd-", 48, HEX),
    "xai_key": ("xai-", 80, ALNUM),
    "groq_key": ("gsk_", 52, ALNUM),
    "huggingface_token": ("hf_", 34, ALNUM[:52]),
    "aws_key": ("AKIA", 16, ALNUM[26:52] + "234567"),
    "google_key": ("AIza", 35, URL_SAFE),
    "github_token": ("ghp_", 36, ALNUM),
    "gitlab_token": ("glpat-", 20, URL_SAFE),
    "slack_token": ("xoxb-2403851697-4410297365810-", 24, ALNUM),
    "stripe_key": ("sk_live_", 24, ALNUM),
    "npm_token": ("npm_", 36, ALNUM),
    "jwt": ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiI0MiJ9.", 43, URL_SAFE),
    "sendgrid_key": (f"SG.{noise(22)}.", 43, URL_SAFE),
    "slack_webhook": ("hooks.slack.com/services/T024BE7LD/B03GZ1A8K/", 24, ALNUM),
}


def token(label, seed=0):
    prefix, size, alphabet = TOKENS[label]
    return prefix + noise(size, alphabet, seed)


def masked(text, size=3):
    return stream(inspect(output=[{"check": "secrets", "mode": "mask"}]), cut(text, size)).sent


@pytest.mark.parametrize("label", TOKENS)
async def test_tokens_are_found_whole(label):
    keys = [token(label, seed) for seed in range(300)]
    assert await found(". ".join(keys), "secrets") == [(label, key) for key in keys]


@pytest.mark.parametrize("label", sorted(TOKENS.keys() - {"api_key"}))
@pytest.mark.parametrize(
    "setting",
    ["x{}", "KEY_{}_1", "\\n{}", "%3D{}", "{}" + "z9" * 400, "ghp_" + "x" * 36 + "{}", "{0}{0}"],
    ids=range(7),
)
async def test_neighbours_do_not_hide_a_token(label, setting):
    key = token(label)
    text = setting.format(key)
    assert await found(text, "secrets")
    assert not any(piece in masked(text) for piece in cut(key[-16:], 8))


@pytest.mark.parametrize(
    "text",
    [
        "AKIA" + "IOSFODNN7EXAMPLE",
        "aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYEXAMPLEKEY",
        "sk_test_" + "4eC39HqLyjWDarjtT1zdp7dc",
        "sk-" + "x" * 48,
        "ghp_" + "0" * 36,
        "sk-ant-api03-your-actual-anthropic-key-goes-here",
        "sk-proj-YourOpenAiApiKeyGoesHere",
        "xoxb-your-slack-bot-token-here",
        "sk-ecdsa-sha2-nistp256-cert-v01@openssh.com",
        "task-" + noise(32, HEX),
        "MKTAYAKIAQRQISFVKSHFSRQLEERLGLIEVQ",
        "postgresql://user:password@localhost:5432/app",
        "mongodb://admin:secret123@db",
        "mysql://myuser:mypassword@db",
        "amqp://app:${RABBIT_PASSWORD}@queue",
        "https://{user}:{api_token_2}@host",
        "It starts with -----BEGIN RSA PRIVATE KEY----- and holds base64.",
        "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQE...\n-----END PRIVATE KEY-----",
        f'password = "{noise(20)}"',
    ],
)
async def test_examples_and_placeholders_pass(text):
    assert await found(text, "secrets") == []


LINES = textwrap.wrap(noise(400) + "==", 64)
BEGIN, END = "-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----"
KEY = "\n".join([BEGIN, *LINES, END])


@pytest.mark.parametrize(
    "block",
    [
        KEY,
        KEY.replace("\n", "\r\n    "),
        json.dumps(KEY)[1:-1],
        KEY.replace("\n", '\\n" +\n  b"'),
        KEY.replace("\n", "\n-"),
        KEY.replace("\n", "\n  12→"),
        KEY.replace("\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n", 1),
        "\n".join([BEGIN, *LINES])[:-9],
    ],
    ids=["plain", "indented", "json", "source", "diff", "listing", "encrypted", "cut short"],
)
def test_a_private_key_is_masked_whole(block):
    assert masked(f"Here:\n{block}\nKeep it safe.") == "Here:\n[SECRET]\nKeep it safe."


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("postgres://app:{}@db:5432/app", "Tr0ub4dor&3"),
        ("redis://:{}@cache", "p@" + noise(12)),
        ("export AWS_SECRET_ACCESS_KEY={}", noise(40, ALNUM + "/+")),
        ('{{"SecretAccessKey": "{}"}}', noise(40)),
        ("AccountName=a;AccountKey={};", noise(86) + "=="),
    ],
)
def test_only_the_value_is_masked(text, secret):
    assert masked(text.format(secret)) == text.format("[SECRET]")


async def test_assignments_are_an_option():
    value = noise(24, seed=1)
    text = f'DB_PASSWORD="{value}"; token = request.headers.authorization; secret: {SECRET[:9]}'
    assert await found(text, "secrets", assignments=True) == [("assignment", value)]


def test_default_blocks_nothing_in_the_standard_library():
    assert quality.flagged("default", "output", corpora.library(everything=True)) == 0
