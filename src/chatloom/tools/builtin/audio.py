"""The provider `audio`: speech to text and text to speech, by the model that the node names."""

from typing import Any

from chatloom.errors import NodeError, SetupError
from chatloom.models.base import ToolSpec
from chatloom.models.speech import Speech
from chatloom.tools.base import ToolAction, ToolContext, ToolFile, ToolResult, object_schema
from chatloom.values import files_in

_MODEL = {"model": {"type": "string"}}


def _speech(arguments: dict[str, Any], context: ToolContext) -> Speech:
    """Dify writes the model as `PROVIDER#NAME`."""
    provider, _, name = arguments.get("model", "").partition("#")
    if not (name and context.speech):
        raise SetupError("it names no model. Choose one in the node's settings in Dify, and export again.")
    return context.speech(f"{provider}:{name}")


async def _transcribe(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
    file = next(iter(files_in(arguments["audio_file"])), None)
    if file is None or file.kind != "audio":
        raise NodeError(f"{file.name if file else 'its audio_file'} is not an audio file.")
    speech = _speech(arguments, context)
    return ToolResult(await speech.transcribe(await context.read_file(file), file.name, file.mime_type))


async def _speak(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
    speech, voice = _speech(arguments, context), arguments.get(f"voice#{arguments.get('model')}") or ""
    audio = b"".join([data async for data in speech.speak(arguments["text"], voice)])
    # Apps may show or test this text, so it matches Dify's.
    return ToolResult("Audio generated successfully", files=[ToolFile("speech.mp3", "audio/mpeg", audio)])


ACTIONS = [
    ToolAction(
        ToolSpec("asr", "Turn a recording into text.", object_schema({"audio_file": {}}, ["audio_file"])),
        _transcribe,
        _MODEL,
    ),
    ToolAction(
        ToolSpec("tts", "Turn a text into speech.", object_schema({"text": {"type": "string"}}, ["text"])),
        _speak,
        _MODEL,
    ),
]
