"""What an app tells its clients about itself."""

from typing import Literal

from typing_extensions import TypedDict

from chatloom.dsl.export import Mode
from chatloom.dsl.inputs import Input
from chatloom.dsl.section import Switch
from chatloom.runtime.turn_runner import public_id
from chatloom.server.features.settings import FileUpload, TextToSpeech
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.routing import Id, Params, Router
from chatloom.store.features.end_users import get_end_user
from chatloom.values import Json

_WORKFLOW_FILES = 10

route = Router("App", app_key)


class EndUserParams(Params):
    end_user_id: Id


class UploadLimitsShape(TypedDict):
    """Sizes are in megabytes."""

    file_size_limit: int
    image_file_size_limit: int
    audio_file_size_limit: int
    video_file_size_limit: int
    workflow_file_upload_limit: int


class InputField(Input):
    """An input as Dify's clients expect it: no limit is null, and no default is an empty string."""

    max_length: int | None  # type: ignore[assignment]


class ParametersShape(TypedDict):
    """Each item of `user_input_form` has one key: the input's type."""

    opening_statement: str
    suggested_questions: list[str]
    suggested_questions_after_answer: Switch
    speech_to_text: Switch
    text_to_speech: TextToSpeech
    retriever_resource: Switch
    more_like_this: Switch
    annotation_reply: Switch
    sensitive_word_avoidance: Switch
    user_input_form: list[dict[str, InputField]]
    file_upload: FileUpload
    system_parameters: UploadLimitsShape


class InfoShape(TypedDict):
    name: str
    description: str
    tags: list[str]
    mode: Mode
    author_name: str


class MetaShape(TypedDict):
    tool_icons: Json


class SiteShape(TypedDict):
    title: str
    description: str
    icon: str
    icon_type: str
    icon_background: str
    icon_url: None
    use_icon_as_answer_icon: bool
    copyright: None
    privacy_policy: None
    custom_disclaimer: str
    default_language: str
    chat_color_theme: None
    chat_color_theme_inverted: bool
    show_workflow_steps: bool


class EndUserShape(TypedDict):
    id: str
    tenant_id: str
    app_id: str
    type: Literal["service_api"]
    external_user_id: str
    name: None
    is_anonymous: bool
    session_id: str
    created_at: int
    updated_at: int


@route("GET /v1/parameters")
async def get_parameters(call: AppCall, params: Params) -> ParametersShape:
    """The app's opening statement, input form, features and upload limits."""
    features, megabytes = call.features, call.server.settings.upload_mb
    reply_setting = call.server.annotations.settings.get(call.app.name)
    return {
        "opening_statement": features.opening_statement,
        "suggested_questions": features.suggested_questions,
        "suggested_questions_after_answer": features.suggested_questions_after_answer,
        "speech_to_text": features.speech_to_text,
        "text_to_speech": features.text_to_speech,
        "retriever_resource": features.retriever_resource,
        "more_like_this": features.more_like_this,
        "annotation_reply": Switch(enabled=(reply_setting or features.annotation_reply).enabled),
        "sensitive_word_avoidance": Switch(enabled=features.sensitive_word_avoidance.enabled),
        "user_input_form": [{field.type: _field(field)} for field in call.app.export.inputs],
        "file_upload": features.file_upload,
        "system_parameters": {
            "file_size_limit": megabytes.document,
            "image_file_size_limit": megabytes.image,
            "audio_file_size_limit": megabytes.audio,
            "video_file_size_limit": megabytes.video,
            "workflow_file_upload_limit": _WORKFLOW_FILES,
        },
    }


@route("GET /v1/info")
async def get_info(call: AppCall, params: Params) -> InfoShape:
    """The app's name and mode."""
    about = call.app.export.about
    name = about.name or call.app.name
    return {"name": name, "description": about.description, "tags": [], "mode": about.mode, "author_name": ""}


@route("GET /v1/meta")
async def get_meta(call: AppCall, params: Params) -> MetaShape:
    """Tools' icons. Always empty, since an export has none."""
    return {"tool_icons": {}}


@route("GET /v1/site")
async def get_site(call: AppCall, params: Params) -> SiteShape:
    """How a chat page should present the app."""
    about = call.app.export.about
    return {
        "title": about.name or call.app.name,
        "description": about.description,
        "icon": about.icon,
        "icon_type": about.icon_type,
        "icon_background": about.icon_background,
        "icon_url": None,
        "use_icon_as_answer_icon": about.use_icon_as_answer_icon,
        "copyright": None,
        "privacy_policy": None,
        "custom_disclaimer": "",
        "default_language": "en-US",
        "chat_color_theme": None,
        "chat_color_theme_inverted": False,
        "show_workflow_steps": True,
    }


@route("GET /v1/end-users/{end_user_id}")
async def get_user(call: AppCall, params: EndUserParams) -> EndUserShape:
    """The `user` behind an id such as an upload's `created_by`."""
    app = call.app.name
    user, first, last = await call.server.database.read(lambda c: get_end_user(c, app, params.end_user_id))
    return {
        "id": params.end_user_id,
        "tenant_id": public_id("tenant", ""),
        "app_id": public_id("app", app),
        "type": "service_api",
        "external_user_id": user,
        "name": None,
        "is_anonymous": False,
        "session_id": user,
        "created_at": int(first),
        "updated_at": int(last),
    }


def _field(field: Input) -> InputField:
    default = "" if field.default is None else field.default
    changes: Json = {"default": default, "max_length": field.max_length or None}
    return InputField.model_construct(**field.model_dump() | changes)
