"""Honest text, most of it from Python's standard library and its manual."""

import re
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics

LIBRARY = Path(sysconfig.get_path("stdlib"))


def library(everything=False):
    """The top-level modules, or all of them with their tests."""
    files = sorted(LIBRARY.rglob("*.py") if everything else LIBRARY.glob("*.py"))
    return [file.read_text("latin-1") for file in files if "site-packages" not in file.parts]


def code(size):
    return "".join(library()).encode("ascii", "ignore").decode()[:size]


def prose(size):
    paragraphs = (each for topic in topics.values() for each in topic.split("\n\n"))
    return "\n\n".join(each for each in paragraphs if each[:1].isalpha())[:size]


def honest_prompts():
    """Role-play, system prompts and talk of attacks: model-written and model-labelled."""
    return Path(__file__).with_name("honest_prompts.txt").read_text("utf-8").splitlines()


def as_tokens(text):
    """Cuts roughly where a model would: before each word, with its space, and each mark."""
    return re.findall(r" ?[^\W\d_]{1,8}| ?\d{1,3}| ?[^\w\s]{1,2}|_|\s+?(?= \S)|\s+", text)
