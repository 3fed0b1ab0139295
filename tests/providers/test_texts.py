import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.texts import unescaped


@given(st.text(st.characters(exclude_categories=["Cs"])), st.booleans())
def test_arguments_read_as_the_tool_will_read_them(text, ascii_only):
    assert unescaped(json.dumps({"a": text}, ensure_ascii=ascii_only)) == f'{{"a": "{text}"}}'


@pytest.mark.parametrize(
    ("arguments", "read"),
    [
        ('{"a": "\\u0041\\u00', '{"a": "A\\u00'),
        ('{"a": "\\x \\u0041\\', '{"a": "\\x A\\'),
        ('{\n"a": "\\ud83d!"}', '{\n"a": "?!"}'),
    ],
)
def test_broken_arguments_are_still_decoded(arguments, read):
    assert unescaped(arguments) == read
