"""The manual's examples work, and its links lead somewhere."""

import asyncio
import json
import os
import re
from pathlib import Path

import pytest

from gateway.config import load_config

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DEFAULT_URL = "http://127.0.0.1:8000"
PIPELINE = {"input": {"guardrails": [{"name": "Keyword Filter", "config": {"keywords": ["x"]}}]}}


def examples(language, wanted):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
        if wanted(code)
    ]


def is_guards_own(toml):
    return "model_provider" not in toml


@pytest.mark.parametrize("code", examples("toml", is_guards_own))
def test_a_config_example_loads(code, tmp_path):
    path = tmp_path / "guard.toml"
    path.write_text(code)
    [plugin] = examples("python", lambda code: "policies.guardrails" in code)
    (tmp_path / "checks.py").write_text(*plugin.values)
    (tmp_path / "guardrails_config.json").write_text(json.dumps(PIPELINE))
    keys = dict.fromkeys(re.findall(r"\b[A-Z]+_[A-Z_]*KEY\b", code), "key")
    config = load_config(path, keys | {"MOONSHOT_API_KEY": "key", "OPENAI_API_KEY": "key"})
    assert {*re.findall(r"^\[guardrails\.(\w+)]", code, re.M)} <= config.guardrails.keys()
    named = {*re.findall(r"^\[models\.(\w+)]", code, re.M)}
    assert named <= config.models.keys() | config.unavailable.keys()


@pytest.mark.parametrize(
    "code", examples("sh", lambda code: code.startswith("curl") and f"{DEFAULT_URL}/v1" in code)
)
async def test_a_curl_example_succeeds(code, guard):
    script = code.replace(DEFAULT_URL, guard.url).replace("curl ", "curl -sS --fail-with-body ")
    process = await asyncio.create_subprocess_shell(
        script,
        env={"PATH": os.environ["PATH"], "GUARD_API_KEY": guard.key},
        stdout=asyncio.subprocess.PIPE,
    )
    output, _ = await process.communicate()
    assert (process.returncode, b'"error"' in output) == (0, False), output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
