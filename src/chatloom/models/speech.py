"""Speech to text and text to speech, over OpenAI's `/audio` routes."""

import io
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing

from chatloom.models.endpoint import AttemptError, Endpoint, encode


class Speech:
    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._endpoint = endpoint
        self._model = model

    async def transcribe(self, audio: bytes, name: str, mime_type: str) -> str:
        """Providers infer the audio format from the extension in `name`."""
        import aiohttp

        form = aiohttp.FormData({"model": self._model})
        form.add_field("file", io.BytesIO(audio), filename=name, content_type=mime_type)
        payload = form()
        body = await payload.as_bytes()
        reply = await self._endpoint.call(self._model, "/audio/transcriptions", body, payload.content_type)
        try:
            return str(json.loads(reply)["text"])
        except (LookupError, TypeError, ValueError):
            raise self._endpoint.error(self._model, "did not answer with a transcript") from None

    async def speak(self, text: str, voice: str = "") -> AsyncGenerator[bytes, None]:
        """MP3, as it arrives."""
        endpoint, attempts, started = self._endpoint, 0, False
        body = encode(
            {"model": self._model, "input": text, "voice": voice or "alloy", "response_format": "mp3"}
        )
        while True:
            deadline = endpoint.first_deadline()
            try:
                async with aclosing(endpoint.send("/audio/speech", body, deadline, {})) as reply:
                    async for data in reply:
                        started = True
                        yield data
                        deadline.move(endpoint.settings.stall_timeout, "stall_timeout")
                return
            except AttemptError as error:
                error.is_retryable = error.is_retryable and not started
                await endpoint.wait_to_retry(self._model, error, attempts := attempts + 1)
