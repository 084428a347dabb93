"""The HTTP node. Its headers and parameters are split into lines at load, so a value cannot add one."""

import asyncio
import base64
import mimetypes
from contextlib import suppress
from typing import Any, Literal

from pydantic import field_validator, model_validator

from chatloom.dsl.references import Text
from chatloom.dsl.section import Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.errors import InputError, NodeError, SetupError
from chatloom.nodes.http_body import BodyConfig, JsonTemplate, build_body
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.offload import offload
from chatloom.outbound import Response, Timeouts
from chatloom.values import UNKNOWN_TYPE, File, clean_text, dumps

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
_TEXT_TYPES = ("json", "xml", "javascript", "yaml", "x-www-form-urlencoded", "graphql")


class HTTPResponseCodeError(NodeError):
    """Named as in Dify, since a fail branch reads the name in `error_type`."""


class HttpCredential(Section):
    type: Literal["bearer", "basic", "custom"] = "bearer"
    api_key: Text = Text()
    header: str = ""


class Authorization(Section):
    type: str = "no-auth"
    config: HttpCredential = HttpCredential()

    @model_validator(mode="before")
    @classmethod
    def _without_stale_config(cls, data: Any) -> Any:
        return {} if isinstance(data, dict) and data.get("type") != "api-key" else data


class Timeout(Section):
    connect: float = 0
    read: float = 0


class HttpConfig(Section):
    method: str = "get"
    url: Text = Text()
    headers: list[tuple[Text, Text]] = []
    params: list[tuple[Text, Text]] = []
    body: BodyConfig = BodyConfig()
    authorization: Authorization = Authorization()
    timeout: Timeout = Timeout()
    ssl_verify: bool = True

    @field_validator("headers", "params", mode="before")
    @classmethod
    def _split_lines(cls, lines: Any) -> Any:
        if not isinstance(lines, str):
            return lines
        pairs = [line.partition(":") for line in lines.splitlines()]
        return [(key.strip(), value.strip()) for key, _, value in pairs if key.strip()]

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str) -> str:
        if method.upper() not in _METHODS:
            raise ValueError(f"must be one of {', '.join(_METHODS)}")
        return method.upper()


@node("http-request")
def http_request(config: HttpConfig, plan: NodePlan) -> Step:
    body = config.body
    template = (
        JsonTemplate(body.data[0].value, plan.export.nodes) if body.type == "json" and body.data else None
    )
    timeouts = Timeouts(config.timeout.connect or 10, config.timeout.read or None)
    recovery = plan.recovery
    status_matters = recovery.retries or recovery.fail_branch or recovery.defaults is not None
    plan.origins.yields("result", plan.spec.id, "body")
    plan.setup_checks.append(
        lambda services: services.outbound.setup_step(
            config.url.fill(lambda s: str(services.environment.get(s[1], "")) if s[0] == "env" else "{}")
        )
    )

    async def run(ctx: Context) -> NodeResult:
        def pairs(lines: list[tuple[Text, Text]]) -> list[tuple[str, str]]:
            return [(ctx.fill(k, keep_missing=True), ctx.fill(v, keep_missing=True)) for k, v in lines]

        url, params = ctx.fill(config.url, keep_missing=True).strip(), pairs(config.params)
        content, content_type = await build_body(ctx, body, template)
        headers = {"content-type": content_type} if content_type else {}
        headers |= {name.strip().lower(): value.strip() for name, value in pairs(config.headers)}
        headers |= _authorization(ctx, config.authorization)
        # The node's own text may hold a key, so only the values that went into it are recorded.
        templates = [
            config.url,
            *(value for _, value in config.params),
            *(field.value for field in body.data),
        ]
        ctx.record.inputs = {
            str(s): ctx.get(s) for text in templates for s in text.selectors if s[0] != "env"
        }
        ctx.set_provenance(arguments=dumps(list(ctx.record.inputs.values())))
        if config.method.upper() == "GET" and (stored := await ctx.turn.services.shared.files.from_link(url)):
            return NodeResult(await _stored_file_outputs(ctx, stored, url))
        response = await ctx.turn.services.outbound.request(
            config.method, url, headers=headers, params=params, body=content,
            timeouts=timeouts, verify_tls=config.ssl_verify,
        )  # fmt: skip
        if status_matters and not 200 <= response.status < 300:
            raise HTTPResponseCodeError(f"Request failed with status code {response.status}")
        return NodeResult(await _outputs(ctx, response))

    return Step(run)


def _authorization(ctx: Context, authorization: Authorization) -> dict[str, str]:
    if authorization.type != "api-key":
        return {}
    credential = authorization.config
    key = ctx.fill(credential.api_key, keep_missing=True).strip()
    if not key:
        raise SetupError(
            "the API key is empty. If it is a secret variable, set that under [env] in chatloom.toml."
        )
    if credential.type == "basic" and ":" in key:
        key = base64.b64encode(key.encode()).decode()
    scheme = {"bearer": "Bearer ", "basic": "Basic ", "custom": ""}[credential.type]
    return {(credential.header or "authorization").lower(): scheme + key}


async def _stored_file_outputs(ctx: Context, file: File, url: str) -> dict[str, Any]:
    """A link to one of our own files is read from the store: its server may be absent or not allowed."""
    data = await ctx.turn.services.read_file(file)
    headers = {"content-type": file.mime_type, "content-length": str(len(data))}
    outputs = {"status_code": 200, "body": "", "headers": headers, "files": []}
    if file.mime_type == UNKNOWN_TYPE or not _is_file(Response(200, headers, data, url)):
        from chatloom.documents import extract_text

        with suppress(InputError):
            return outputs | {"body": await asyncio.to_thread(extract_text, "file.txt", data)}
    return outputs | {"files": [file]}


async def _outputs(ctx: Context, response: Response) -> dict[str, Any]:
    outputs = {"status_code": response.status, "body": "", "headers": dict(response.headers), "files": []}
    if not _is_file(response):
        text = await offload(lambda: response.text, len(response.body))
        return outputs | {"body": clean_text(text)}
    name = response.filename or "download"
    if "." not in name:
        name += mimetypes.guess_extension(response.mime_type) or ""
    return outputs | {"files": [await ctx.turn.save_file(name, response.body, response.mime_type)]}


def _is_file(response: Response) -> bool:
    disposition = response.headers.get("content-disposition", "").lower()
    if "attachment" in disposition or "filename" in disposition:
        return True
    kind, _, subtype = response.mime_type.partition("/")
    if kind not in ("application", "binary"):
        return bool(response.body) and kind in ("image", "audio", "video", "font")
    # Servers often send JSON under a generic content type, and Dify then treats it as text.
    if subtype.endswith(_TEXT_TYPES) or response.body.lstrip()[:1] in (b"", b"{", b"[", b"<"):
        return False
    is_binary = "\ufffd" in response.body.decode(errors="replace") and not response.charset
    return is_binary or bool(mimetypes.guess_extension(response.mime_type))
