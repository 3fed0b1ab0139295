"""Seeds, and ways to damage JSON, frames and bytes."""

import json
import os
import random

TIMES = float(os.environ.get("FUZZ_TIMES", 1))
SEED = os.environ.get("FUZZ_SEED", "0")

ODD_VALUES = (
    *(None, True, False, 0, 1, -1, 1.5, 1e308, 2**31, 2**63 - 1, 2**63, 2**64 - 1, -(2**63)),
    *("", " ", "x", "0", "\x00", "a\r\nb: c", "\u2028", "😀", "é" * 300, "{", '{"a":', "[]"),
    *("data:", "data:;base64,", "http://[", "gd-", "resp_1", "text", "function", "assistant"),
    *([], [None], [[]], [""], [{}], [0], {}, {"type": None}, {"type": []}, {"": {}}),
)
_ODD_BYTES = (b"\n", b"\n\n", b"\r", b"\r\n", b'"', b"\\", b",", b"}", b"\xff", b"\x00", b"\\ud800")


def chances(count, *name):
    """A generator of its own for each case, with the seed that repeats it."""
    for number in range(round(count * TIMES)):
        seed = "/".join(map(str, (SEED, *name, number)))
        yield seed, random.Random(seed)


def places(value):
    """Every (container, key) within a JSON value."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def _copy(value):
    return json.loads(json.dumps(value))


def mutate_json(chance, value, donor=None):
    """A copy with a few values removed, replaced, or grafted from `donor`."""
    value = _copy(value)
    grafts = list(places(donor or _copy(value)))
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        if not (own := list(places(value))):
            break
        holder, key = chance.choice(own)
        source, name = chance.choice(grafts)
        way = chance.choice(["remove", "odd", "odd", "odd", "swap", "add", "add odd"])
        new = _copy(chance.choice(ODD_VALUES) if "odd" in way else source[name])
        if way == "remove":
            del holder[key]
        elif "add" not in way:
            holder[key] = new
        elif isinstance(holder, list):
            holder.insert(key, new)
        else:
            holder[str(name)] = new
    return value


def mutate_bytes(chance, data):
    at = chance.randrange(len(data) + 1)
    added = chance.choice([b"", *_ODD_BYTES, data[chance.randrange(at + 1) : at][:60]])
    return data[:at] + added + data[at + chance.choice([0, 0, 1, 8, len(data)]) :]


def mutate_frames(chance, frames):
    """A copy with a frame lost, repeated, moved or damaged."""
    frames = list(frames)
    at, other = chance.randrange(len(frames)), chance.choice(frames)
    way = chance.choice(["lose", "repeat", "move", "bytes", *["json"] * 6])
    if way == "lose":
        del frames[at]
    elif way == "repeat":
        frames.insert(at, other)
    elif way == "move":
        frames.insert(chance.randrange(len(frames)), frames.pop(at))
    elif way == "json" and (payload := _payload(frames[at])):
        damaged = mutate_json(chance, payload, _payload(other))
        data = json.dumps(damaged, ensure_ascii=False, separators=(",", ":")).encode()
        frames[at] = b"%bdata: %b\n\n" % (frames[at].partition(b"data:")[0], data)
    else:
        frames[at] = mutate_bytes(chance, frames[at])
    return frames


def _payload(frame):
    try:
        payload = json.loads(frame.partition(b"data:")[2].decode())
        json.dumps(payload, ensure_ascii=False).encode()
    except ValueError:
        return None
    return payload if isinstance(payload, dict) else None


def cut(chance, data):
    """The bytes as some network might deliver them."""
    most, at = chance.choice([4, 60, 900, len(data) + 1]), 0
    most = max(most, len(data) // 200)
    while at < len(data):
        size = chance.randint(1, most)
        yield data[at : at + size]
        at += size
