"""An answer as speech."""

import logging
from base64 import b64encode
from collections.abc import AsyncGenerator
from contextlib import aclosing

from chatloom.context.internal import strip_reasoning
from chatloom.errors import ChatloomError, InputError
from chatloom.server.dify.run_events import Frames
from chatloom.server.http.access import AppCall

MAX_SPOKEN = 50_000
_CHARACTERS_PER_CALL = 4000  # OpenAI takes 4,096 characters, and MP3 files can be joined end to end
_PAUSES = ("\n", "。", ". ", "，", " ")

log = logging.getLogger(__name__)


async def speak(call: AppCall, text: str, voice: str = "") -> AsyncGenerator[bytes, None]:
    if len(text) > MAX_SPOKEN:
        raise InputError(f"The text is longer than the limit of {MAX_SPOKEN:,} characters for speech.")
    speech = call.server.host.services(call.app).models.speech(call.server.settings.text_to_speech_model)
    while text := text.strip():
        breaks = (text.rfind(pause, _CHARACTERS_PER_CALL // 2, _CHARACTERS_PER_CALL) + 1 for pause in _PAUSES)
        end = (
            next(filter(None, breaks), _CHARACTERS_PER_CALL)
            if len(text) > _CHARACTERS_PER_CALL
            else _CHARACTERS_PER_CALL
        )
        async with aclosing(speech.speak(text[:end], voice or call.features.text_to_speech.voice)) as audio:
            async for data in audio:
                yield data
        text = text[end:]


async def spoken_frames(call: AppCall, frames: Frames, answer: str) -> AsyncGenerator[str, None]:
    """For an app that plays its answers. The text was delivered, so a failure here only ends the audio."""
    try:
        async with aclosing(speak(call, strip_reasoning(answer))) as audio:
            async for data in audio:
                yield frames.event("tts_message", {"audio": b64encode(data).decode()})
    except ChatloomError as error:
        log.warning("An answer was not spoken: %s", error)
    yield frames.event("tts_message_end", {"audio": ""})
