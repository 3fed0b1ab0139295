"""Each API's parts, so that the gateway treats all three alike."""

from collections.abc import Callable

from attrs import frozen

from providers.dialects.chat import intake as chat
from providers.dialects.chat.reader import ChatReader
from providers.dialects.chat.writer import ChatWriter
from providers.dialects.intake import Intake
from providers.dialects.messages import intake as messages
from providers.dialects.messages.reader import MessagesReader
from providers.dialects.messages.writer import MessagesWriter
from providers.dialects.reading import Reader
from providers.dialects.responses import intake as responses
from providers.dialects.responses.reader import ResponsesReader
from providers.dialects.responses.writer import ResponsesWriter
from providers.dialects.writing import Writer
from providers.events import Api, Json


@frozen
class Dialect:
    api: Api
    path: str
    intake: type[Intake]
    reader: type[Reader]
    writer: type[Writer]
    with_prompt: Callable[[Json, str], Json]
    set_cap: Callable[[Json, int, str], None]
    without_reasoning: Callable[[Json, list[Json]], None]
    # The client's headers that a native call passes on. No other crosses.
    headers: tuple[str, ...] = ()


CHAT = Dialect(
    Api.CHAT,
    "/chat/completions",
    chat.ChatIntake,
    ChatReader,
    ChatWriter,
    chat.with_prompt,
    chat.set_cap,
    chat.without,
)
MESSAGES = Dialect(
    Api.MESSAGES,
    "/messages",
    messages.MessagesIntake,
    MessagesReader,
    MessagesWriter,
    messages.with_prompt,
    messages.set_cap,
    messages.without,
    ("anthropic-version", "anthropic-beta"),
)
RESPONSES = Dialect(
    Api.RESPONSES,
    "/responses",
    responses.ResponsesIntake,
    ResponsesReader,
    ResponsesWriter,
    responses.with_prompt,
    responses.set_cap,
    responses.without,
    ("x-codex-beta-features", "x-codex-turn-state", "x-openai-internal-codex-responses-lite"),
)
DIALECTS = {dialect.api: dialect for dialect in (CHAT, MESSAGES, RESPONSES)}
