"""What an app tells its clients about itself."""

from chatloom.dsl.inputs import Input
from chatloom.runtime.turn_runner import public_id
from chatloom.server.http.access import AppCall, app_key
from chatloom.server.http.routing import Id, Params, Router
from chatloom.store.features.end_users import get_end_user
from chatloom.values import Json

_SWITCHES = ("suggested_questions_after_answer", "speech_to_text", "retriever_resource", "more_like_this")
_WORKFLOW_FILES = 10

route = Router("App", app_key)


class EndUser(Params):
    end_user_id: Id


@route("GET /v1/parameters")
async def get_parameters(call: AppCall, params: Params) -> Json:
    """The app's opening statement, input form, features and upload limits."""
    features, megabytes = call.features, call.server.settings.upload_mb
    replying = call.server.annotations.settings.get(call.app.name)
    return {name: getattr(features, name).model_dump() for name in (*_SWITCHES, "text_to_speech")} | {
        "opening_statement": features.opening_statement,
        "suggested_questions": features.suggested_questions,
        "annotation_reply": {"enabled": (replying or features.annotation_reply).enabled},
        "sensitive_word_avoidance": {"enabled": features.sensitive_word_avoidance.enabled},
        "user_input_form": [{field.type: _field(field)} for field in call.app.export.inputs],
        "file_upload": features.file_upload.model_dump(),
        "system_parameters": {
            "file_size_limit": megabytes.document,
            "image_file_size_limit": megabytes.image,
            "audio_file_size_limit": megabytes.audio,
            "video_file_size_limit": megabytes.video,
            "workflow_file_upload_limit": _WORKFLOW_FILES,
        },
    }


@route("GET /v1/info")
async def get_info(call: AppCall, params: Params) -> Json:
    """The app's name and mode."""
    about = call.app.export.about
    name = about.name or call.app.name
    return {"name": name, "description": about.description, "tags": [], "mode": about.mode, "author_name": ""}


@route("GET /v1/meta")
async def get_meta(call: AppCall, params: Params) -> Json:
    """Tools' icons, of which an export holds none."""
    return {"tool_icons": {}}


@route("GET /v1/site")
async def get_site(call: AppCall, params: Params) -> Json:
    """How a chat page should present the app."""
    about = call.app.export.about
    absent = ("icon_url", "copyright", "privacy_policy", "chat_color_theme")
    return (
        dict.fromkeys(absent)
        | about.model_dump(exclude={"mode", "name"})
        | {
            "title": about.name or call.app.name,
            "custom_disclaimer": "",
            "default_language": "en-US",
            "chat_color_theme_inverted": False,
            "show_workflow_steps": True,
        }
    )


@route("GET /v1/end-users/{end_user_id}")
async def get_user(call: AppCall, params: EndUser) -> Json:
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


def _field(field: Input) -> Json:
    default = "" if field.default is None else field.default
    return field.model_dump() | {"default": default, "max_length": field.max_length or None}
