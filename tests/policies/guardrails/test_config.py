"""Configs from tables, pipeline files and plug-ins."""

import json
import re

import pytest

from policies.guardrails import Stage, load_configs
from tests.policies.guardrails.support import SECRET, scheduler, stream


def output(**check):
    return {"output": [check]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([], "x: must be a table"),
        ({"ouput": []}, "x.ouput: unknown setting; did you mean 'output'?"),
        ({"every_chunks": 0}, "x.every_chunks: must be from 1 to"),
        ({"every_chunks": True}, "x.every_chunks: must be a whole number"),
        ({"tenants": "acme"}, "x.tenants: must be a list"),
        (output(check="secret"), "x.output[0].check: 'secret' is unknown; did you mean 'secrets'?"),
        (output(check="pii", mode="hide"), "x.output[0].mode: 'hide' is unknown"),
        (output(check="pii", entities=["name"]), "x.output[0].entities[0]: 'name' is unknown"),
        (output(check="pii", entities=[]), "x.output[0].entities: must not be empty"),
        (output(check="pii", hold=True), "x.output[0].hold: unknown setting"),
        (output(check="keywords", keyword=["a"]), "keywords: is required (found 'keyword')"),
        (output(check="keywords", keywords=["\u200b"]), "keywords[0]: must have from 1 to"),
        (output(check="regex", patterns=["a", "(?<=a)b"]), "no look-around"),
        (output(check="regex", patterns=["("]), "patterns[0]: RE2 cannot compile it: missing )"),
        (output(check="regex", patterns=["a*"]), "it can match the empty string"),
        (output(check="regex", patterns=[r"\pL{900}"]), "patterns[0]: it compiles to more than"),
        (output(check="regex", patterns=["\bword"]), "write the pattern in single quotes"),
        (output(check="tools"), "either this or `deny` is required"),
        (output(check="tools", deny=["a"], mode="mask"), "only pattern checks can mask"),
        (output(check="judge", model="m", prompt="off_topic"), "instructions: is required"),
        (output(check="webhook", url="check.test"), "url: must be an http:// or https://"),
        (output(check="moderation"), "the environment variable OPENAI_API_KEY is not set"),
        (output(check="python", factory="absent:f"), "factory: cannot use 'absent:f'"),
        ({"input": [{"check": "pii", "mode": "mask"}]}, "move the check to pre_flight"),
        ({"pipeline": "absent.json"}, "x.pipeline: cannot read"),
    ],
)
def test_a_mistake_names_its_setting(table, message, tmp_path):
    with pytest.raises(ValueError, match=re.escape(message)) as error:
        load_configs({"x": table}, tmp_path, {})
    assert str(error.value).startswith("guardrails.x")


def pipeline(folder, encoding="utf-8", **stages):
    bundles = {
        stage: {"version": 1, "guardrails": [{"name": n, "config": c} for n, c in checks.items()]}
        for stage, checks in stages.items()
    }
    (folder / "rails.json").write_text(json.dumps({"version": 1, **bundles}), encoding)
    return {"pipeline": "rails.json"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_pipeline_file_is_a_config(encoding, tmp_path):
    table = pipeline(
        tmp_path,
        encoding,
        pre_flight={"Contains PII": {"entities": ["US_SSN"], "block": False}},
        input={"Jailbreak": {"model": "mini", "confidence_threshold": 0.8}},
        output={"Secret Keys": {}, "URL Filter": {"url_allow_list": ["docs.test"]}},
    )
    assert load_configs({"x": table}, tmp_path)["x"].judge_models == {"mini"}
    rails = scheduler(base=tmp_path, x=table)
    masked = await rails.check("acme", "x", "x", Stage.PRE_FLIGHT, "460-89-9847 ann@mail.test")
    assert masked.text == "[SSN] ann@mail.test"
    text = f"{SECRET} https://docs.test/a https://api.docs.test"
    result = await rails.check("acme", "x", "x", Stage.OUTPUT, text)
    assert [each.check for each in result.findings] == ["secrets", "urls"]


@pytest.mark.parametrize(
    ("checks", "named"),
    [
        ({"Hallucination Detection": {}}, "Guard has no 'Hallucination Detection' check"),
        ({"Contains PII": {"entities": ["PERSON"]}}, "'PERSON' is unknown"),
        ({"Secret Keys": {"treshold": "strict"}}, "treshold: unknown setting"),
    ],
)
def test_what_guard_lacks_in_a_pipeline_is_named(checks, named, tmp_path):
    with pytest.raises(ValueError, match=named):
        load_configs({"x": pipeline(tmp_path, output=checks)}, tmp_path)


PLUG_INS = """
from policies.guardrails import Rule, Span

def orders(prefix):
    def confirm(candidate, before):
        if 100 % int(candidate[-1]):
            yield Span(len(prefix), len(candidate), "order")
    return [Rule("order", prefix + r"\\d{4}", confirm, placeholder="[ORDER]")]

def shouting():
    async def assess(subject):
        return ["shouting"] if subject.text.isupper() else []
    return assess
"""


@pytest.fixture
def plugged(tmp_path):
    (tmp_path / "mine.py").write_text(PLUG_INS)
    orders = {"factory": "mine.py:orders", "options": {"prefix": "é-"}, "mode": "mask"}
    shouting = {"factory": "mine.py:shouting", "name": "manners"}
    table = {"output": [{"check": "python", **orders}], "input": [{"check": "python", **shouting}]}
    return scheduler(base=tmp_path, x=table)


def test_a_plug_ins_rules_get_hold_back_and_masks(plugged):
    assert (
        stream(plugged.inspect("acme", "x", []), list("é-1233 é-1235")).sent == "é-[ORDER] é-1235"
    )


def test_a_plug_in_that_raises_blocks(plugged):
    streamed = stream(plugged.inspect("acme", "x", []), list("a é-1230 b"))
    assert (streamed.sent, streamed.blocked.label) == ("a ", "error")


async def test_a_plug_ins_function_is_a_slow_check(plugged):
    result = await plugged.check("acme", "x", "x", Stage.INPUT, "HEY")
    assert [(each.check, each.label) for each in result.findings] == [("manners", "shouting")]
