"""Text to send: prose and source code from Python's own library, and other languages."""

import random
import re
import sysconfig
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

_FOREIGN = (
    "网关在收到请求以后，先检查余额，再把内容转发给模型。回答会一段一段地返回，每一段都要经过检查。",
    "如果连接在中途断开，客户端应当看到明确的错误，而不是一个看起来完整的答案。",
    "朝から雨が降っていたので、駅前の喫茶店で本を読みながら友だちを待つことにしました。",
    "회의가 끝난 뒤에 우리는 강을 따라 걸으면서 다음 달의 계획을 이야기했다.",
    "Поезд отправился с опозданием, и пассажиры долго смотрели на заснеженные поля за окном.",
    "Сначала нужно проверить данные, а затем сравнить результаты двух измерений.",
    "وصلت السفينة إلى الميناء قبل غروب الشمس، وبدأ العمال في تفريغ الصناديق.",
    "बारिश रुकने के बाद बच्चे मैदान में खेलने चले गए और शाम तक वहीं रहे।",
    "Über die Brücke fährt frühmorgens ein Zug, dessen Geräusch die Möwen aufschreckt.",
    "L'été dernier, nous avons réparé la vieille fenêtre qui donnait sur la forêt 🌲.",
)
# About as a tokenizer cuts: a short word with its space, or a few characters of anything else.
_TOKEN = re.compile(r" ?[A-Za-z]{1,8}|\s+| ?[^\sA-Za-z]{1,2}")


@cache
def prose():
    """The plain paragraphs of the language reference."""
    paragraphs = (p for name in sorted(topics) for p in topics[name].split("\n\n"))
    plain = (p for p in paragraphs if re.fullmatch(r"[A-Z][^\d=@|]{150,}\.", p) and "   " not in p)
    return "\n\n".join(dict.fromkeys(" ".join(p.split()) for p in plain))


@cache
def code():
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted([*library.glob("*.py"), *library.glob("asyncio/*.py")])
    return "".join(file.read_text(encoding="utf-8") for file in files)


@cache
def foreign():
    return " ".join(random.Random(0).choices(_FOREIGN, k=20_000))


TEXTS = {"prose": prose, "code": code, "foreign": foreign}


def excerpt(kind, size, chance):
    """About `size` bytes from a random place."""
    text = TEXTS[kind]()
    length = size // 2 if kind == "foreign" else size
    start = chance.randrange(len(text) - length)
    return text[start : start + length]


def tokens(text):
    return _TOKEN.findall(text)
