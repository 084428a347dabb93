"""The summary that the web scraper and plugins can ask of the app's model."""

from contextlib import aclosing

from chatloom.errors import NodeError
from chatloom.models.base import Finish, Message, Request, Usage
from chatloom.tools.base import ToolContext

_DEFAULT_WINDOW = 8_192
_SHARE_OF_WINDOW = 0.6
_BYTES_PER_TOKEN = 3  # one Chinese character; English takes fewer tokens
_MAX_PIECES = 20
_INSTRUCTION = "Summarise the user's text in its own language. Keep its names, figures and dates."


async def summarise(text: str, instruction: str, context: ToolContext) -> tuple[str, Usage]:
    """As in Dify, a text that already fits the model comes back whole."""
    model = await context.model("", "")
    size = int((model.info.window or _DEFAULT_WINDOW) * _SHARE_OF_WINDOW * _BYTES_PER_TOKEN)
    count = len(text.encode(errors="replace")) // size + 1
    if count == 1:
        return text, Usage()
    if count > _MAX_PIECES:
        raise NodeError(f"the text is too long to summarise in {_MAX_PIECES} calls of {model.info.name}.")
    step = len(text) // count + 1
    system = Message("system", f"{_INSTRUCTION} {instruction}".strip())
    summary, usage = "", Usage()
    for start in range(0, len(text), step):
        request = Request(
            [system, Message("user", text[start : start + step])], {"max_tokens": 512}, brief=True
        )
        async with aclosing(model.stream(request)) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, str):
                    summary += chunk
                elif isinstance(chunk, Finish):
                    usage += chunk.usage
        summary += "\n"
    return summary.strip(), usage
