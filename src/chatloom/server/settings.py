"""The `[server]` table of the config."""

from typing import Literal

from pydantic import Field, IPvAnyNetwork, NonNegativeFloat, PositiveFloat, PositiveInt

from chatloom.settings import Settings

MEGABYTE = 1024 * 1024


class UploadLimits(Settings):
    """Megabytes for one file of each kind."""

    document: int = Field(15, gt=0, le=190)
    image: int = Field(10, gt=0, le=190)
    audio: int = Field(50, gt=0, le=190)
    video: int = Field(100, gt=0, le=190)

    def bytes_for(self, kind: str) -> int:
        return int(getattr(self, kind, self.document)) * MEGABYTE

    @property
    def largest(self) -> int:
        return max(self.document, self.image, self.audio, self.video) * MEGABYTE


class ServerSettings(Settings):
    public_url: str = Field("", pattern=r"^(https?://\S+)?$")
    """Where clients reach the server. File links begin with it."""
    admin_password: str = Field("", repr=False)
    """Opens the chat page and the inspector. By default `CHATLOOM_ADMIN_PASSWORD`."""
    cors_origins: tuple[str, ...] = ()
    trusted_proxies: tuple[IPvAnyNetwork, ...] | None = None
    """The proxies whose `X-Forwarded-For` is trusted. By default a proxy on this machine."""
    max_runs: PositiveInt = 2000
    body_mb: PositiveFloat = 16
    upload_mb: UploadLimits = Field(default_factory=UploadLimits)
    retention_days: PositiveFloat | None = None
    shutdown_seconds: NonNegativeFloat = 25
    """How long runs under way may take to finish, before they are stopped."""
    log_format: Literal["json", "text"] | None = None
    """By default text on a terminal, and otherwise JSON."""
    otlp_endpoint: str | None = None
    naming_model: str | None = None
    """Without it, a conversation is named by its first query."""
    suggestion_model: str | None = None
    """By default the model of the app's last node that has one."""
    annotation_embedder: str | None = None
    """Without it, a query is matched to annotations by its words."""
    speech_to_text_model: str = "openai:whisper-1"
    text_to_speech_model: str = "openai:tts-1"
