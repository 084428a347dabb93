"""Bedrock and Vertex AI, whose address depends on a region and whose libraries find the credentials."""

import asyncio
import threading
from typing import Any

from chatloom.errors import SetupError
from chatloom.models.catalog import Profile
from chatloom.models.endpoint import Endpoint, from_environment
from chatloom.models.extras import require
from chatloom.models.settings import WireName
from chatloom.settings import expand

# A lock, because the libraries' credentials refresh themselves in place.
_credentials_lock = threading.Lock()


class _CloudEndpoint(Endpoint):
    _identity: Any = None

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        if self.key:
            return {"Authorization": f"Bearer {self.key}"}
        return await asyncio.to_thread(self._sign, url, body)

    def _sign(self, url: str, body: bytes) -> dict[str, str]:
        raise NotImplementedError

    def _required(self, setting: str, *variables: str) -> str:
        if value := expand(getattr(self.settings, setting)) or from_environment(variables):
            return value
        raise SetupError(
            f"The provider {self.name} has no {setting}. Set {self.where(variables, setting)}, "
            "or run with --model local."
        )


class Bedrock(_CloudEndpoint):
    def default_url(self) -> str:
        return f"https://bedrock-runtime.{self._region()}.amazonaws.com"

    def secrets(self, shortest: int = 8) -> set[str]:
        found = (from_environment([name]) for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"))
        return super().secrets(shortest) | set(filter(None, found))

    def _region(self) -> str:
        return self._required("region", "AWS_REGION", "AWS_DEFAULT_REGION")

    def _sign(self, url: str, body: bytes) -> dict[str, str]:
        region = self._region()
        require("bedrock", "botocore")
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
        from botocore.session import Session

        try:
            with _credentials_lock:
                self._identity = self._identity or Session().get_credentials()
                if self._identity is None:
                    raise NoCredentialsError
                identity = self._identity.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise SetupError(
                f"The provider bedrock could not sign in ({error}). Set AWS_BEARER_TOKEN_BEDROCK, "
                "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; or run with --model local."
            ) from None
        request = AWSRequest("POST", url, data=body)
        SigV4Auth(identity, "bedrock", region).add_auth(request)
        return dict(request.headers)


class Vertex(_CloudEndpoint):
    def wire_for(self, profile: Profile) -> WireName:
        return "anthropic" if profile.info.name.startswith("claude") else self.wire

    def default_url(self) -> str:
        region = expand(self.settings.region) or from_environment(["GOOGLE_CLOUD_LOCATION"]) or "global"
        host = "aiplatform.googleapis.com" if region == "global" else f"{region}-aiplatform.googleapis.com"
        if region in ("us", "eu"):
            host = f"aiplatform.{region}.rep.googleapis.com"
        return f"https://{host}/v1/projects/{self._project()}/locations/{region}"

    def secrets(self, shortest: int = 8) -> set[str]:
        return super().secrets(shortest) | set(filter(None, [self._identity and self._identity.token]))

    def _project(self) -> str:
        return self._required("project", "GOOGLE_CLOUD_PROJECT")

    def _sign(self, url: str, body: bytes) -> dict[str, str]:
        self._project()
        require("vertex", "google.auth", "requests")
        import google.auth
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        try:
            with _credentials_lock:
                scopes = ["https://www.googleapis.com/auth/cloud-platform"]
                self._identity = self._identity or google.auth.default(scopes)[0]
                if not self._identity.valid:
                    self._identity.refresh(Request())
        except GoogleAuthError as error:
            raise SetupError(
                f"The provider vertex_ai could not sign in ({error.args[0]}). Set "
                "GOOGLE_APPLICATION_CREDENTIALS to a service account's file, or run with --model local."
            ) from None
        return {"Authorization": f"Bearer {self._identity.token}"}


CLOUDS: dict[str, type[Endpoint]] = {"bedrock": Bedrock, "vertex_ai": Vertex}
