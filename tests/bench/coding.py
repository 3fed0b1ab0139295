"""The parts of a coding agent's Messages request that plain turns lack."""

import random
from functools import cache

from tests.bench import corpus


@cache
def tools():
    chance = random.Random(0)

    def described(size, **fields):
        return {**fields, "description": corpus.excerpt("prose", size, chance)}

    def schema():
        properties = {f"option_{n}": described(120, type="string") for n in range(7)}
        return {"type": "object", "properties": properties, "required": ["option_0"]}

    return [described(1800, name=f"tool_{n}", input_schema=schema()) for n in range(28)]


def with_tool_use(history, chance):
    """Each answer becomes an edit of a file, and the turn after it a numbered listing."""
    turns = history[:1]
    for number, (answer, result) in enumerate(zip(history[1::2], history[2::2], strict=False)):
        code, call_id = answer["content"], f"toolu_{number}"
        edit = {"file_path": "module.py", "old_string": code[:1500], "new_string": code[1500:3000]}
        said = {"type": "text", "text": corpus.excerpt("prose", 150, chance)}
        call = {"type": "tool_use", "id": call_id, "name": "tool_0", "input": edit}
        lines = enumerate(result["content"].splitlines(), 1)
        listing = "\n".join(f"{n:4}→{line}" for n, line in lines)
        outcome = {"type": "tool_result", "tool_use_id": call_id, "content": listing}
        turns.append({"role": "assistant", "content": [said, call]})
        turns.append({"role": "user", "content": [outcome]})
    return turns
