"""Speech to text and back, through an OpenAI-compatible provider."""

from contextlib import aclosing

from starlette.responses import Response
from typing_extensions import TypedDict

from chatloom.context.internal import strip_reasoning
from chatloom.errors import InputError
from chatloom.server.features.text_to_speech import speak
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.errors import ApiError
from chatloom.server.http.routing import FormFile, Id, Router, UserParams
from chatloom.store.features.files import mime_type_of
from chatloom.store.queries.conversations import get_run

_RECORDINGS = ("audio/", "video/webm", "video/mp4", "video/mpeg")  # browsers record sound in these too

route = Router("Speech", app_key)


class TranscribeParams(UserParams):
    file: FormFile


class SynthesizeParams(UserParams):
    text: str = ""
    message_id: Id = ""
    voice: Id = ""


class TranscriptShape(TypedDict):
    text: str


@route("POST /v1/audio-to-text")
async def transcribe(call: AppCall, params: TranscribeParams) -> TranscriptShape:
    """The words of a recording."""
    file, settings = params.file, call.server.settings
    if not call.features.speech_to_text.enabled:
        raise ApiError(400, "speech_to_text_disabled", "Speech to text is off in this app's features.")
    if not (mime_type := mime_type_of(file.name, file.mime_type)).startswith(_RECORDINGS):
        raise ApiError(
            415, "unsupported_audio_type", f"{file.name} is not audio. Send MP3, M4A, WAV or WebM."
        )
    if len(file.data) > settings.upload_mb.bytes_for("audio"):
        raise ApiError(
            413, "audio_too_large", f"{file.name} is over the limit of {settings.upload_mb.audio} MB."
        )
    speech = call.server.host.services(call.app).models.speech(settings.speech_to_text_model)
    return {"text": await speech.transcribe(file.data, file.name, mime_type)}


@route("POST /v1/text-to-audio", media_type="audio/mpeg")
async def synthesize(call: AppCall, params: SynthesizeParams) -> Response:
    """A text, or a message's answer, as MP3."""
    text, owner = params.text, call.owner(params.user)
    if params.message_id:
        run = await call.server.database.read(
            lambda connection: get_run(connection, *owner, params.message_id)
        )
        text = strip_reasoning(run.answer)
    if not call.features.text_to_speech.enabled:
        raise ApiError(400, "bad_request", "Text to speech is off in this app's features.")
    if not text.strip():
        raise InputError("Give a `text`, or the `message_id` of an answer.")
    async with aclosing(speak(call, text, params.voice)) as audio:
        return Response(b"".join([data async for data in audio]), media_type="audio/mpeg")
